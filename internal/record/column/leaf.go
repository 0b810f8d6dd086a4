package column

import "unsafe"

// Leaf holds the values of one primitive column. Each NULL and each value has an entry in Defs,
// and one in Reps if the column is inside a list or map.
type Leaf struct {
	// rows counts the rows begun, the open one included.
	rows int
	// In a buffer that is appended to, the spare capacity of Defs holds zeros, so rows that skip the leaf need not
	// write a NULL.
	Defs []int16
	// Nums holds booleans as 0 and 1, floats as the bits of a float64, decimals unscaled, and times in their type's
	// unit.
	Nums []int64
	// Data holds byte values end to end, and Lens their lengths. Decimals are big-endian two's complement.
	Data []byte
	Lens []uint32
	Reps []int16
}

// Rows counts the leaf's rows.
func (l *Leaf) Rows() int { return l.rows }

// Values counts the entries that are not NULL.
func (l *Leaf) Values() int { return len(l.Nums) + len(l.Lens) }

// Reset removes all rows and keeps their memory.
func (l *Leaf) Reset() {
	*l = Leaf{Defs: l.Defs[:0], Reps: l.Reps[:0], Nums: l.Nums[:0], Data: l.Data[:0], Lens: l.Lens[:0]}
}

// Size is the memory that the leaf holds, in bytes.
func (l *Leaf) Size() int64 {
	return int64(unsafe.Sizeof(*l)) + int64(2*cap(l.Defs)+2*cap(l.Reps)+8*cap(l.Nums)+cap(l.Data)+4*cap(l.Lens))
}

// Split returns the first rows and the rest, which both share the leaf's memory.
func (l *Leaf) Split(node *Node, rows int) (head, tail Leaf) {
	if rows == l.rows {
		return *l, Leaf{}
	}
	head.rows, tail.rows = rows, l.rows-rows
	levels := rows
	if node.Rep > 0 {
		levels = endOfRows(l.Reps, rows)
		head.Reps, tail.Reps = l.Reps[:levels], l.Reps[levels:]
	}
	head.Defs, tail.Defs = l.Defs[:levels], l.Defs[levels:]
	values := levels
	if l.Values() < len(l.Defs) {
		values = count(head.Defs, node.Def)
	}
	if !node.InBytes {
		head.Nums, tail.Nums = l.Nums[:values], l.Nums[values:]
		return head, tail
	}
	size := 0
	for _, length := range l.Lens[:values] {
		size += int(length)
	}
	head.Lens, tail.Lens, head.Data, tail.Data = l.Lens[:values], l.Lens[values:], l.Data[:size], l.Data[size:]
	return head, tail
}

func endOfRows(reps []int16, rows int) int {
	for i, rep := range reps {
		if rep == 0 {
			rows--
		}
		if rows < 0 {
			return i
		}
	}
	return len(reps)
}

func count(levels []int16, level int16) (n int) {
	for _, each := range levels {
		if each == level {
			n++
		}
	}
	return n
}

func (l *Leaf) extend(from *Leaf) {
	l.Defs, l.Reps = append(l.Defs, from.Defs...), append(l.Reps, from.Reps...)
	l.AppendValues(from)
	l.rows += from.rows
}

// pad appends a NULL for each row that skipped the leaf, until the leaf has the given number of rows.
func (l *Leaf) pad(node *Node, rows int) {
	if missed := rows - l.rows; missed > 0 {
		l.Defs, l.rows = appendZeros(l.Defs, missed), rows
		if node.Rep > 0 {
			l.Reps = appendZeros(l.Reps, missed)
		}
	}
}

func appendZeros(levels []int16, n int) []int16 { return append(levels, make([]int16, n)...) }

// markValue is the fast path of [Leaf.appendLevel] for a value outside any list. It reports whether it applied.
func (l *Leaf) markValue(node *Node, row int) bool {
	if node.Rep != 0 || row < l.rows || row >= cap(l.Defs) {
		return false
	}
	l.Defs, l.rows = l.Defs[:row+1], row+1
	l.Defs[row] = node.Def
	return true
}

// appendLevel adds an entry to the row with the given number.
func (l *Leaf) appendLevel(node *Node, row int, def, rep int16) {
	if l.rows < row {
		l.pad(node, row)
	}
	l.Defs = append(l.Defs, def)
	if node.Rep > 0 {
		l.Reps = append(l.Reps, rep)
	}
	if rep == 0 {
		l.rows++
	}
}

// pop removes the last entry, and returns its repetition level.
func (l *Leaf) pop(node *Node) (rep int16) {
	last := len(l.Defs) - 1
	if l.Defs[last] == node.Def {
		l.popValue(node)
	}
	if node.Rep > 0 {
		rep, l.Reps = l.Reps[last], l.Reps[:last]
	}
	if rep == 0 {
		l.rows--
	}
	l.Defs[last] = 0
	l.Defs = l.Defs[:last]
	return rep
}

func (l *Leaf) popValue(node *Node) {
	if !node.InBytes {
		l.Nums = l.Nums[:len(l.Nums)-1]
		return
	}
	last := len(l.Lens) - 1
	l.Data, l.Lens = l.Data[:len(l.Data)-int(l.Lens[last])], l.Lens[:last]
}
