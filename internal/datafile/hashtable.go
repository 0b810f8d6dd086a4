package datafile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
)

// The seeds keep producers from choosing values that collide. No byte of a file depends on them.
var (
	hashSeed  = maphash.MakeSeed()
	wordSeeds = [3]uint64{
		maphash.Comparable(hashSeed, 0), maphash.Comparable(hashSeed, 1), maphash.Comparable(hashSeed, 2),
	}
)

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func home(num int64) uint64 { return mix(uint64(num)^wordSeeds[0], 0x9e3779b97f4a7c15) }

// slotsFor returns the length of a hash table for that many values. A table that fits in the CPU's cache is kept
// emptier, since each extra probe costs a branch misprediction.
func slotsFor(values int) int { return 1 << bits.Len(uint(2*values+min(values, cachedValues))) }

// extend returns room for the next n indices.
func (d *indexer) extend(n int) []uint32 {
	d.indices = slices.Grow(d.indices, n)[:len(d.indices)+n]
	return d.indices[len(d.indices)-n:]
}

// repeatLast gives the next n values the index of the last one.
func (d *indexer) repeatLast(n int) {
	last := d.indices[len(d.indices)-1]
	found := d.extend(n)
	for i := range found {
		found[i] = last
	}
}

// reserveNums makes room for n more numbers.
func (d *dictionary) reserveNums(n int) {
	size := slotsFor(len(d.values.Nums) + n)
	if size <= len(d.slots) {
		return
	}
	d.slots = append(d.slots[:0], make([]uint32, size)...)
	mask := uint64(size - 1)
	for i, num := range d.values.Nums {
		at := home(num)
		for d.slots[at&mask] != 0 {
			at++
		}
		d.slots[at&mask] = uint32(i + 1)
	}
}

func (d *indexer) addNums(nums []int64) {
	if len(nums) > 1 && slices.Equal(nums[1:], nums[:len(nums)-1]) {
		d.addNums(nums[:1])
		d.repeatLast(len(nums) - 1)
		return
	}
	d.reserveNums(len(nums))
	slots, mask, known, found := d.slots, uint64(len(d.slots)-1), d.values.Nums, d.extend(len(nums))
	if len(known) > cachedValues {
		// Neither loop branches on what it reads, so their cache misses overlap, and the look-ups then hit the cache.
		for i, num := range nums {
			found[i] = max(slots[home(num)&mask], 1) - 1
		}
		var sum int64
		for _, index := range found {
			sum += known[index]
		}
		d.touched = uint64(sum)
	}
	for i, num := range nums {
		at := home(num) & mask
		for slots[at] != 0 && known[slots[at]-1] != num {
			at = (at + 1) & mask
		}
		if slots[at] == 0 {
			known = append(known, num)
			slots[at] = uint32(len(known))
		}
		found[i] = slots[at] - 1
	}
	d.values.Nums = known
}

// entry is a slot of the hash table for byte values. It leads to the bytes with no further cache miss.
type entry struct {
	// key is the value's hash in the low half, and its length plus one in the high half. It is 0 in a free slot.
	key uint64
	// start is the value's offset in the dictionary's bytes.
	start, index uint32
}

// shortBytes is the longest value that is hashed and compared as two words.
const shortBytes = 16

// shortMasks hide the bytes that follow a value of each length.
var shortMasks = func() (masks [shortBytes + 1][2]uint64) {
	for length := range masks {
		masks[length] = [2]uint64{1<<(8*length) - 1, 1<<(8*max(length-8, 0)) - 1}
	}
	return masks
}()

// wordsOf returns the short value that data starts with. data has at least shortBytes bytes.
func wordsOf(data []byte, length uint32) (first, second uint64) {
	words, masks := (*[shortBytes]byte)(data), &shortMasks[length]
	return binary.LittleEndian.Uint64(words[:8]) & masks[0], binary.LittleEndian.Uint64(words[8:]) & masks[1]
}

func keyOf(hash uint64, length uint32) uint64 { return uint64(length+1)<<32 | hash&math.MaxUint32 }

func shortKey(first, second uint64, length uint32) uint64 {
	return keyOf(mix(first^wordSeeds[1], second^wordSeeds[2]), length)
}

// keysOf returns the values' keys, and their total length.
func (d *indexer) keysOf(lens []uint32, data []byte) (keys []uint64, size int) {
	keys = d.keys[:len(lens)]
	for i, length := range lens {
		value := data[size:]
		size += int(length)
		if length > shortBytes {
			keys[i] = keyOf(maphash.Bytes(hashSeed, value[:length]), length)
			continue
		}
		if len(value) < shortBytes {
			var padded [shortBytes]byte
			copy(padded[:], value)
			value = padded[:]
		}
		first, second := wordsOf(value, length)
		keys[i] = shortKey(first, second, length)
	}
	return keys, size
}

// reserveBytes makes room for n more byte values.
func (d *dictionary) reserveBytes(n int) {
	size := slotsFor(len(d.values.Lens) + n)
	if size <= len(d.entries) {
		return
	}
	old := slices.Grow(make([]entry, 0, 128), len(d.values.Lens))
	for _, e := range d.entries {
		if e.key != 0 {
			old = append(old, e)
		}
	}
	d.entries = append(d.entries[:0], make([]entry, size)...)
	for _, e := range old {
		at := e.key
		for d.entries[at&uint64(size-1)].key != 0 {
			at++
		}
		d.entries[at&uint64(size-1)] = e
	}
}

// probe returns the first entry from the key's home on that has the key or is free.
func probe(entries []entry, key uint64) *entry {
	for at := key; ; at++ {
		if e := &entries[at&uint64(len(entries)-1)]; e.key == key || e.key == 0 {
			return e
		}
	}
}

// addBytes looks up byte values, adds the new ones, and returns the rest of data. It gives up before the dictionary
// would exceed limit bytes.
func (d *indexer) addBytes(lens []uint32, data []byte, limit int) (rest []byte, fits bool) {
	if n, length := len(lens), int(lens[0]); n > 1 && slices.Equal(lens[1:], lens[:n-1]) &&
		bytes.Equal(data[length:n*length], data[:(n-1)*length]) {
		if _, fits = d.addBytes(lens[:1], data, limit); fits {
			d.repeatLast(n - 1)
		}
		return data[n*length:], fits
	}
	d.reserveBytes(len(lens))
	keys, size := d.keysOf(lens, data)
	if len(d.values.Lens) > cachedValues {
		d.prefetch(keys)
	}
	rest = data[size:]
	for found := d.extend(len(lens)); len(keys) > 0; keys, found = keys[1:], found[1:] {
		var n int
		if n, data = d.matchKnown(keys, data, found); n == len(keys) {
			break
		}
		keys, found = keys[n:], found[n:]
		length := keys[0]>>32 - 1
		if found[0], fits = d.search(keys[0], data[:length], limit); !fits {
			return nil, false
		}
		data = data[length:]
	}
	return rest, true
}

// matchKnown finds the indices of values until one needs [dictionary.search]. It returns their number, and the rest of
// data.
func (d *dictionary) matchKnown(keys []uint64, data []byte, found []uint32) (n int, rest []byte) {
	entries, known := d.entries, d.values.Data[:cap(d.values.Data)]
	for i, key := range keys {
		e, length := probe(entries, key), uint32(key>>32)-1
		stored := known[e.start:]
		if e.key == 0 {
			return i, data
		}
		if length <= shortBytes && min(len(data), len(stored)) >= shortBytes {
			a, b := wordsOf(data, length)
			if c, d := wordsOf(stored, length); a^c|(b^d) != 0 {
				return i, data
			}
		} else if !bytes.Equal(data[:length], stored[:length]) {
			return i, data
		}
		found[i], data = e.index, data[length:]
	}
	return len(keys), data
}

// prefetch reads the keys' entries and values. The loops that miss the cache are short and do not branch on what they
// read, so that many misses overlap.
func (d *indexer) prefetch(keys []uint64) {
	var sum uint64
	entries, data := d.entries, d.values.Data
	for _, key := range keys {
		sum += entries[key&uint64(len(entries)-1)].key
	}
	offsets := d.offsets[:0]
	for _, key := range keys {
		if e := probe(entries, key); e.key>>32 > 1 {
			offsets = append(offsets, e.start, e.start+uint32(key>>32)-2)
		}
	}
	for _, offset := range offsets {
		sum += uint64(data[offset])
	}
	d.touched = sum
}

// search returns the value's index, unless the value is new and does not fit.
func (d *dictionary) search(key uint64, value []byte, limit int) (index uint32, fits bool) {
	at, mask := key, uint64(len(d.entries)-1)
	for ; d.entries[at&mask].key != 0; at++ {
		if e := d.entries[at&mask]; e.key == key && bytes.HasPrefix(d.values.Data[e.start:], value) {
			return e.index, true
		}
	}
	if len(d.values.Data)+len(value) > limit {
		return 0, false
	}
	index = uint32(len(d.values.Lens))
	d.entries[at&mask] = entry{key, uint32(len(d.values.Data)), index}
	if len(value) > cap(d.values.Data)-len(d.values.Data) {
		// Growing by a quarter, as append does, would create garbage of four times the dictionary's size.
		d.values.Data = slices.Grow(d.values.Data, max(len(value), min(len(d.values.Data), limit-len(d.values.Data))))
	}
	d.values.Data, d.values.Lens = append(d.values.Data, value...), append(d.values.Lens, uint32(len(value)))
	return index, true
}
