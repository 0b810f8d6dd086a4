package keyindex

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// A key for sorting is the first 32 bits of an entry's hash, followed by the entry's offset in the buffer.
	offsetBits = 32
	digitBits  = 11
	// keyBytes is the memory of an entry's key and of its copy during a sort.
	keyBytes = 2 * 8
	// usualEntryBytes is the size of an entry with no order value and no log position.
	usualEntryBytes = 44
	prefetchKeys    = 128
	maxSortBytes    = 1 << 30
)

// sorter sorts encoded entries in memory.
type sorter struct {
	entries     []byte
	keys, spare []uint64
	// touched keeps the compiler from dropping the loads of [sorter.prefetch].
	touched byte
}

// newSorter takes at most the given memory, and less if it expects few entries.
func newSorter(memory, expected int64) sorter {
	count := min(min(memory, maxSortBytes)/(usualEntryBytes+keyBytes), 2*expected+64)
	return sorter{entries: make([]byte, 0, count*usualEntryBytes), keys: make([]uint64, 0, count)}
}

func (s *sorter) hasRoom(count, size int) bool {
	return len(s.keys)+count <= cap(s.keys) && len(s.entries)+size <= cap(s.entries)
}

// add takes entries as [appendEntry] wrote them.
func (s *sorter) add(entries []byte) {
	end := len(s.entries) + len(entries)
	s.entries = append(s.entries, entries...)
	for len(entries) > 0 {
		entry, rest := cutEntry(entries)
		s.keys = append(s.keys, uint64(binary.BigEndian.Uint32(entry))<<offsetBits|uint64(end-len(entries)))
		entries = rest
	}
}

func (s *sorter) entry(key uint64) []byte {
	entry, _ := cutEntry(s.entries[uint32(key):])
	return entry
}

// drain writes the entries in order, and empties the sorter.
func (s *sorter) drain(to *runWriter) error {
	s.sortByPrefix()
	compare := func(a, b uint64) int { return bytes.Compare(s.entry(a), s.entry(b)) }
	for rest, unfetched := s.keys, s.keys; len(rest) > 0; {
		for len(unfetched) > 0 && len(rest)-len(unfetched) < prefetchKeys {
			unfetched = s.prefetch(unfetched)
		}
		same := 1
		for same < len(rest) && rest[same]>>offsetBits == rest[0]>>offsetBits {
			same++
		}
		if same > 1 {
			slices.SortFunc(rest[:same], compare)
		}
		for _, key := range rest[:same] {
			if err := to.add(s.entry(key)); err != nil {
				return err
			}
		}
		rest = rest[same:]
	}
	s.entries, s.keys = s.entries[:0], s.keys[:0]
	return nil
}

// prefetch loads the entries of the first keys, and returns the other keys. The entries lie all over the buffer.
// In this loop their cache misses overlap, which halves the time of draining.
func (s *sorter) prefetch(keys []uint64) []uint64 {
	count, last := min(len(keys), prefetchKeys), len(s.entries)-1
	var touched byte
	for _, key := range keys[:count] {
		start := int(uint32(key))
		touched += s.entries[start] + s.entries[min(start+usualEntryBytes, last)]
	}
	s.touched = touched
	return keys[count:]
}

// sortByPrefix is a radix sort. It is stable, so a key's entries, which mostly arrive in order, stay so.
func (s *sorter) sortByPrefix() {
	const mask = 1<<digitBits - 1
	s.spare = slices.Grow(s.spare[:0], cap(s.keys))[:len(s.keys)]
	for shift := offsetBits; shift < 64; shift += digitBits {
		var starts [mask + 1]uint32
		for _, key := range s.keys {
			starts[key>>shift&mask]++
		}
		var sum uint32
		for digit, count := range starts {
			starts[digit], sum = sum, sum+count
		}
		for _, key := range s.keys {
			digit := key >> shift & mask
			s.spare[starts[digit]] = key
			starts[digit]++
		}
		s.keys, s.spare = s.spare, s.keys
	}
}
