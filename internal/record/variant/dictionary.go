package variant

import (
	"encoding/binary"
	"hash/maphash"
)

const leastSlots = 128

var seed = maphash.MakeSeed()

// dictionary numbers one variant's keys in the order in which they first occur, so that a value can be written in one
// pass. Records of the same shape get the same metadata, which a file then stores once.
type dictionary struct {
	names   []byte
	entries []entry
	// slots is a hash table with linear probing, whose length is a power of two. A slot holds an id plus one, or 0 if it
	// is free.
	slots []uint32
}

// entry is a key, which is names[start:end].
type entry struct {
	prefix     uint64
	start, end uint32
}

// prefixOf returns a key's first eight bytes as a big-endian word, padded with zeros.
func prefixOf(key []byte) uint64 {
	switch n := uint(len(key)); {
	case n >= 8:
		return binary.BigEndian.Uint64(key)
	case n >= 4:
		return uint64(binary.BigEndian.Uint32(key))<<32 | uint64(binary.BigEndian.Uint32(key[n-4:]))<<(64-8*n)
	case n > 0:
		return uint64(key[0])<<56 | uint64(key[n/2])<<(56-8*(n/2)) | uint64(key[n-1])<<(64-8*n)
	}
	return 0
}

func (d *dictionary) reset() {
	if d.slots == nil {
		d.slots = make([]uint32, leastSlots)
	}
	clear(d.slots)
	d.names, d.entries = d.names[:0], d.entries[:0]
}

func (d *dictionary) key(id uint32) []byte { return d.names[d.entries[id].start:d.entries[id].end] }

// add returns a key's id.
func (d *dictionary) add(key []byte, prefix uint64) uint32 {
	slot := d.find(key, prefix)
	if *slot != 0 {
		return *slot - 1
	}
	start := len(d.names)
	d.names = append(d.names, key...)
	d.entries = append(d.entries, entry{prefix, uint32(start), uint32(len(d.names))})
	*slot = uint32(len(d.entries))
	if 2*len(d.entries) > len(d.slots) {
		d.slots = make([]uint32, 2*len(d.slots))
		for id, known := range d.entries {
			*d.find(d.key(uint32(id)), known.prefix) = uint32(id + 1)
		}
	}
	return uint32(len(d.entries) - 1)
}

// find returns the key's slot, or else the free slot where it belongs.
func (d *dictionary) find(key []byte, prefix uint64) *uint32 {
	for at := maphash.Bytes(seed, key); ; at++ {
		slot := &d.slots[at&uint64(len(d.slots)-1)]
		if *slot == 0 || d.entries[*slot-1].prefix == prefix && string(d.key(*slot-1)) == string(key) {
			return slot
		}
	}
}

func (d *dictionary) appendMetadata(dst []byte) []byte {
	width := widthOf(max(len(d.names), len(d.entries)))
	dst = appendUint(append(dst, byte(version|(width-1)<<6)), len(d.entries), width)
	dst = appendUint(dst, 0, width)
	for i := range d.entries {
		dst = appendUint(dst, int(d.entries[i].end), width)
	}
	return append(dst, d.names...)
}
