package keyindex

import (
	"encoding/binary"
	"io"
	"slices"
)

const (
	// A cursor doubles its reads, up to maxReadBytes, for as long as it skips less than nearBytes between them. Copying
	// nearBytes costs about as much as a system call.
	nearBytes    = 4 << 10
	maxReadBytes = 32 << 10
)

// cursor reads a run forwards.
type cursor struct {
	run  *run
	file io.ReaderAt
	// head is the current entry, and is nil at the end. hash is its hash.
	head []byte
	hash Hash

	// sections, blocks and entries are what follows head in the root, in its section and in its block. last is the high
	// half of the block's last hash.
	sections, blocks, entries []byte
	last                      uint64
	forFences, forEntries     window
}

// window is the part of a file that was read last.
type window struct {
	offset int64
	data   []byte
}

func newCursor(r *run, file io.ReaderAt) (_ *cursor, err error) {
	c := &cursor{run: r, file: file}
	if c.sections, err = c.read(&window{}, r.Root, r.Bytes-r.Root); err != nil {
		return nil, err
	}
	return c, c.next()
}

// read returns a block without its checksum.
func (c *cursor) read(w *window, offset, length int64) ([]byte, error) {
	if offset < 0 || length < checksumBytes || length > c.run.Bytes-offset {
		return nil, damaged("a block lies outside %s", c.run.name())
	}
	if end := w.offset + int64(len(w.data)); offset < w.offset || offset+length > end {
		size := length
		if offset-end < nearBytes {
			size = max(length, min(2*int64(len(w.data)), maxReadBytes, c.run.Bytes-offset))
		}
		w.offset, w.data = offset, slices.Grow(w.data[:0], int(size))[:size]
		if _, err := c.file.ReadAt(w.data, offset); err != nil {
			return nil, damaged("read %s: %v", c.run.name(), err)
		}
	}
	block := w.data[offset-w.offset:][:length]
	block, sum := block[:length-checksumBytes], block[length-checksumBytes:]
	if c.run.checksum(block, offset) != binary.BigEndian.Uint32(sum) {
		return nil, damaged("the block at byte %d of %s does not match its checksum", offset, c.run.name())
	}
	return block, nil
}

// descend reads the first block under fences that reaches high, and removes the fences up to it.
// It returns nil if there is no such block.
func (c *cursor) descend(fences *[]byte, w *window, high uint64) ([]byte, error) {
	for rest := *fences; len(rest) >= fenceBytes; rest = rest[fenceBytes:] {
		if last := binary.BigEndian.Uint64(rest); last >= high {
			c.last, *fences = last, rest[fenceBytes:]
			return c.read(w, int64(binary.BigEndian.Uint64(rest[8:])), int64(binary.BigEndian.Uint32(rest[16:])))
		}
	}
	*fences = nil
	return nil, nil
}

// enter moves to the next block of entries that reaches high. It leaves entries empty if there is none.
func (c *cursor) enter(high uint64) (err error) {
	for {
		c.entries, err = c.descend(&c.blocks, &c.forEntries, high)
		if err != nil || c.entries != nil || len(c.sections) == 0 {
			return err
		}
		if c.blocks, err = c.descend(&c.sections, &c.forFences, high); err != nil {
			return err
		}
	}
}

// next moves head on by one entry. The bytes of the previous head may change.
func (c *cursor) next() error { return c.skipTo(0) }

// skipTo moves head on to the next entry whose hash has at least that high half.
func (c *cursor) skipTo(high uint64) error {
	for {
		if len(c.entries) == 0 || c.last < high {
			if err := c.enter(high); err != nil || len(c.entries) == 0 {
				c.head = nil
				return err
			}
		}
		for entries := c.entries; len(entries) > 0; {
			var entry []byte
			entry, entries = cutEntry(entries)
			if entry == nil {
				return damaged("an entry of %s is cut short", c.run.name())
			}
			if binary.BigEndian.Uint64(entry) >= high {
				c.head, c.hash, c.entries = entry, hashAt(entry), entries
				return nil
			}
		}
		c.entries = nil
	}
}
