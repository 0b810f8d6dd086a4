package variant

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
)

const (
	leastSlots = 128
	// A dictionary forgets its keys between two variants once it has more of them than this, or of their bytes.
	keptKeys, keptNameBytes = 2048, 64 << 10
)

var seed = maphash.MakeSeed()

// dictionary numbers one variant's keys in the order in which they first occur, so that a value can be written in one
// pass. Records of the same shape get the same metadata, which a file then stores once.
//
// It remembers keys from one variant to the next, and which key followed which, so that it seldom has to look one up.
// What it remembers has no effect on what is encoded.
type dictionary struct {
	// known[0] stands for the start of a variant. All other indexes of keys in this struct are into known.
	known []knownKey
	// names has each key as JSON spells it if it needs no escape: in quotes, and with a colon.
	names []byte
	// slots is a hash table with linear probing, whose length is a power of two. A free slot holds 0.
	slots []uint32

	// variant numbers the current variant, whose keys are used, by their ids. last is its latest key.
	variant uint64
	used    []uint32
	last    uint32
	// metadata is the encoding of the keys in encoded.
	metadata []byte
	encoded  []uint32
}

type knownKey struct {
	// prefix is the key's first eight bytes as a big-endian word, padded with zeros.
	prefix uint64
	// id counts only if usedIn is the current variant.
	usedIn     uint64
	id         uint32
	start, end uint32
	follower   uint32
	// isPlain says that names[start:end] is valid JSON.
	isPlain bool
}

func (d *dictionary) reset() {
	if d.known == nil || len(d.known) > keptKeys || len(d.names) > keptNameBytes {
		*d = dictionary{known: make([]knownKey, 1), slots: make([]uint32, leastSlots)}
	}
	d.variant, d.used, d.last = d.variant+1, d.used[:0], 0
}

func (d *dictionary) name(at uint32) []byte {
	return d.names[d.known[at].start+uint32(len(`"`)) : d.known[at].end-uint32(len(`":`))]
}

// key returns the current variant's key with an id.
func (d *dictionary) key(id uint32) []byte { return d.name(d.used[id]) }

// expected returns the key that followed the latest one when that was last used, or 0.
func (d *dictionary) expected() uint32 { return d.known[d.last].follower }

// use adds a known key to the current variant.
func (d *dictionary) use(at uint32) *knownKey {
	key := &d.known[at]
	if key.usedIn != d.variant {
		key.usedIn, key.id, d.used = d.variant, uint32(len(d.used)), append(d.used, at)
	}
	d.last = at
	return key
}

// learn makes a key known, and returns its index.
func (d *dictionary) learn(name []byte) uint32 {
	at := d.expected()
	if at != 0 && string(d.name(at)) == string(name) {
		return at
	}
	if at = *d.find(name); at == 0 {
		at = d.insert(name)
	}
	d.known[d.last].follower = at
	return at
}

func (d *dictionary) insert(name []byte) uint32 {
	var prefix [8]byte
	copy(prefix[:], name)
	start, at := uint32(len(d.names)), uint32(len(d.known))
	d.names = append(append(append(d.names, '"'), name...), `":`...)
	d.known = append(d.known, knownKey{
		prefix: binary.BigEndian.Uint64(prefix[:]), start: start, end: uint32(len(d.names)),
		isPlain: !slices.ContainsFunc(name, func(c byte) bool { return c < ' ' || c == '"' || c == '\\' }),
	})
	first := at
	if 2*len(d.known) > len(d.slots) {
		d.slots, first = make([]uint32, 2*len(d.slots)), 1
	}
	for each := first; each <= at; each++ {
		*d.find(d.name(each)) = each
	}
	return at
}

// find returns the key's slot, or else the free slot where it belongs.
func (d *dictionary) find(name []byte) *uint32 {
	for at := maphash.Bytes(seed, name); ; at++ {
		slot := &d.slots[at&uint64(len(d.slots)-1)]
		if *slot == 0 || string(d.name(*slot)) == string(name) {
			return slot
		}
	}
}

// encode returns the current variant's metadata.
func (d *dictionary) encode() []byte {
	if d.metadata != nil && slices.Equal(d.used, d.encoded) {
		return d.metadata
	}
	size := 0
	for _, at := range d.used {
		size += len(d.name(at))
	}
	width, end := widthOf(max(size, len(d.used))), 0
	out := appendUint(append(d.metadata[:0], byte(version|(width-1)<<6)), len(d.used), width)
	out = appendUint(out, 0, width)
	for _, at := range d.used {
		end += len(d.name(at))
		out = appendUint(out, end, width)
	}
	for _, at := range d.used {
		out = append(out, d.name(at)...)
	}
	d.metadata, d.encoded = out, append(d.encoded[:0], d.used...)
	return out
}
