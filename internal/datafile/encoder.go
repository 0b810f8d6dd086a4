package datafile

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/internal/datafile/frame"
	"github.com/icefence/icefence/internal/datafile/shred"
	"github.com/icefence/icefence/internal/record/column"
)

const (
	// keptScratch is the most memory that a pooled encoder may hold.
	keptScratch = 24 << 20
	// Unless the table sets a limit, a page has usualPageRows rows, or up to sparsestPage times as many if most values
	// are NULL.
	usualPageRows, sparsestPage = 20_000, 10
)

// encoder turns rows into the pages of column chunks. It keeps only scratch memory from one call to the next.
type encoder struct {
	*chunk
	// leaves has the rows that are being added, and pieces has the rows of the current page.
	leaves, pieces []column.Leaf

	// variants has the rows of a variant column while leaves has one of its parts.
	variants []column.Leaf
	shredder shred.Shredder

	indexer indexer
	// unused is a dictionary whose memory the next chunk can reuse.
	unused               *dictionary
	compressor           compressor
	levels               []int16
	packed, body, header []byte
}

// One idle encoder is kept outside the pool, which would lose it to the collector between two steps of a row group.
var (
	idleEncoder atomic.Pointer[encoder]
	encoders    = sync.Pool{New: func() any { return &encoder{} }}
)

func getEncoder() *encoder {
	if e := idleEncoder.Swap(nil); e != nil {
		return e
	}
	return encoders.Get().(*encoder)
}

func (e *encoder) release() {
	clear(e.leaves[:cap(e.leaves)])
	clear(e.pieces[:cap(e.pieces)])
	clear(e.variants[:cap(e.variants)])
	e.chunk, e.indexer.dictionary = nil, nil
	size := e.compressor.size() + e.shredder.Size() + int64(4*cap(e.indexer.indices)+2*cap(e.levels)+cap(e.body))
	if e.unused != nil {
		size += e.unused.size()
	}
	if size <= keptScratch && !idleEncoder.CompareAndSwap(nil, e) {
		encoders.Put(e)
	}
}

// appendLeaves appends one column of each buffer that has rows.
func appendLeaves(leaves []column.Leaf, node *column.Node, buffers []*column.Buffer) ([]column.Leaf, error) {
	for _, buffer := range buffers {
		leaf := buffer.Leaf(node)
		if leaf.Rows() != buffer.Rows() || node.Def == 0 && leaf.Values() != leaf.Rows() {
			return leaves, fmt.Errorf("column %q has %d values in %d rows, of %d",
				node.Path, leaf.Values(), leaf.Rows(), buffer.Rows())
		}
		if leaf.Rows() > 0 {
			leaves = append(leaves, *leaf)
		}
	}
	return leaves, nil
}

// add encodes e.leaves into a chunk. growth is as in [File.Add]. The bounds that it returns are valid until the next
// call.
func (e *encoder) add(c *chunk, growth float64) (stats statistics, err error) {
	e.chunk = c
	for i := range e.leaves {
		stats.count(&e.leaves[i])
	}
	if len(e.leaves) > 0 {
		unseen, err := e.index(growth)
		if err != nil {
			return stats, err
		}
		if !c.unordered {
			stats.bound(c.node, unseen...)
		}
		if err := e.addDataPages(growth); err != nil {
			return stats, err
		}
	}
	if growth <= 1 {
		err = e.endDictionary()
	}
	c.stats.merge(c.node, stats, maxFooterBound)
	return stats, err
}

// index looks the leaves' values up in the chunk's dictionary. If the dictionary no longer saves space, it falls back
// to plain pages for the rest of the chunk, since readers expect no dictionary-encoded page after a plain one. It
// returns the values that may widen the bounds.
func (e *encoder) index(growth float64) ([]column.Leaf, error) {
	if len(e.pages) == 0 {
		if e.unused == nil {
			e.unused = &dictionary{}
		}
		e.dictionary, e.unused = e.unused, nil
		e.dictionary.reset()
	}
	if e.dictionary == nil {
		return e.leaves, nil
	}
	had := e.dictionary.values
	e.indexer.dictionary = e.dictionary
	if !e.indexer.index(e.physical, e.leaves, growth, e.format.DictionaryBytes) {
		return e.leaves, e.endDictionary()
	}
	if isFloat(e.node) {
		return e.leaves, nil // The NaN count needs every value, not only the distinct ones.
	}
	all := &e.dictionary.values
	return []column.Leaf{
		{Nums: all.Nums[len(had.Nums):], Data: all.Data[len(had.Data):], Lens: all.Lens[len(had.Lens):]},
	}, nil
}

// endDictionary stops using the dictionary. If any page refers to the dictionary, endDictionary adds the dictionary
// page at the start of the chunk.
func (e *encoder) endDictionary() error {
	d := e.dictionary
	if d == nil {
		return nil
	}
	e.dictionary, e.unused, e.method = nil, d, undecided
	if len(e.pages) == 0 {
		return nil
	}
	e.body = appendPlain(e.body[:0], e.physical, d.values)
	e.chunkBytes = len(e.body)
	err := e.addPage(page{
		dictionary: true, encoding: pq.Encodings.Plain,
		entries: d.values.Values(), hint: PlainHint(e.physical, e.body, 0),
	})
	e.method = undecided
	return err
}

func (e *encoder) addDataPages(growth float64) (err error) {
	encoding, indices := pq.Encodings.Plain, e.indexer.indices
	if e.dictionary != nil {
		encoding = pq.Encodings.RLEDict
	}
	size, rows, values := 0, 0, 0
	for i := range e.leaves {
		size, rows, values = size+e.encodedSize(&e.leaves[i]), rows+e.leaves[i].Rows(), values+e.leaves[i].Values()
	}
	e.chunkBytes = int(float64(size) * growth)
	pageRows := e.format.PageRows
	if pageRows == 0 {
		pageRows = usualPageRows * min(max(rows/(values+1), 1), sparsestPage)
	}
	if growth > 1 {
		// Each call would otherwise leave a short page.
		pages := (rows-1)/pageRows + 1
		pageRows = (rows-1)/pages + 1
	}
	for rest := e.leaves; len(rest) > 0 && err == nil; {
		rest = e.cutPage(rest, pageRows)
		entries, values := 0, 0
		for i := range e.pieces {
			entries, values = entries+len(e.pieces[i].Defs), values+e.pieces[i].Values()
		}
		e.body = e.body[:0]
		if e.node.Rep > 0 {
			e.appendLevels(e.node.Rep, func(leaf *column.Leaf) []int16 { return leaf.Reps })
		}
		if e.node.Def > 0 && values < entries {
			e.appendLevels(e.node.Def, func(leaf *column.Leaf) []int16 { return leaf.Defs })
		} else if e.node.Def > 0 {
			e.appendSized(appendRun(e.packed[:0], entries, uint32(e.node.Def), levelWidth(e.node.Def)))
		}
		hint := frame.Hint{Start: len(e.body)}
		if e.dictionary != nil {
			width := e.dictionary.width()
			e.body = appendHybrid(append(e.body, byte(width)), take(&indices, values), width)
		} else {
			e.body = appendPlain(e.body, e.physical, e.pieces...)
			hint = PlainHint(e.physical, e.body, hint.Start)
		}
		err = e.addPage(page{encoding: encoding, entries: entries, hint: hint})
	}
	return err
}

// cutPage moves whole rows to pieces, as many as the limits on a page allow and at least one. It returns the rest.
func (e *encoder) cutPage(rest []column.Leaf, rows int) []column.Leaf {
	e.pieces = e.pieces[:0]
	for room := e.format.PageBytes; len(rest) > 0 && rows > 0 && room > 0; rest = rest[1:] {
		piece, tail := rest[0].Split(e.node, min(rows, rest[0].Rows()))
		for size := e.encodedSize(&piece); size > room && piece.Rows() > 1; size = e.encodedSize(&piece) {
			piece, tail = rest[0].Split(e.node, max(1, int(int64(piece.Rows())*int64(room)/int64(size))))
		}
		room -= e.encodedSize(&piece)
		if room < 0 && len(e.pieces) > 0 {
			break
		}
		e.pieces, rows = append(e.pieces, piece), rows-piece.Rows()
		if tail.Rows() > 0 {
			rest[0] = tail
			break
		}
	}
	return rest
}

// encodedSize is about how many bytes of a page the leaf takes before compression.
func (e *encoder) encodedSize(leaf *column.Leaf) int {
	size := len(leaf.Defs) * (levelWidth(e.node.Def) + levelWidth(e.node.Rep)) / 8
	if e.dictionary != nil {
		return size + leaf.Values()*e.dictionary.width()/8
	}
	return size + plainSize(e.physical, leaf)
}

func levelWidth(highest int16) int { return bits.Len16(uint16(highest)) }

// appendLevels appends the page's levels of one kind, which go up to highest.
func (e *encoder) appendLevels(highest int16, of func(*column.Leaf) []int16) {
	e.levels = e.levels[:0]
	for i := range e.pieces {
		e.levels = append(e.levels, of(&e.pieces[i])...)
	}
	e.packed = appendHybrid(e.packed[:0], e.levels, levelWidth(highest))
	e.appendSized(e.packed)
}

func (e *encoder) appendSized(data []byte) {
	e.body = append(binary.LittleEndian.AppendUint32(e.body, uint32(len(data))), data...)
}

func (e *encoder) addPage(p page) error {
	compressed := e.compressor.compress(e.chunk, e.body, p.hint)
	if size := max(len(e.body), len(compressed), p.entries); size > math.MaxInt32 {
		return fmt.Errorf("a row of column %q needs a page of %d bytes, more than Parquet allows", e.node.Path, size)
	}
	e.header = p.appendHeader(e.header[:0], len(e.body), compressed)
	e.keep(p, joinPage(e.header, compressed), len(e.header)+len(e.body))
	return nil
}
