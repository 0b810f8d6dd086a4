package keyindex

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
)

// A run is a file of sorted entries that never changes. It is a tree of blocks, each of which ends with a checksum:
//
//	run     = section* root
//	section = entries* fences
//
// The root has a fence for each section's block of fences, which has one for each of the section's blocks of entries. A
// fence is the high half of the last hash under a block, and the block's offset and length. Keys are looked up in
// ascending order, so a reader needs only one block of each level in memory.
const (
	blockBytes    = 2 << 10
	fenceBytes    = 8 + 8 + 4
	sectionBlocks = 256
	checksumBytes = 4
	// writeBytes is how much of a run is written at once.
	writeBytes = 128 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// run describes a run's file.
type run struct {
	// ID is random. It names the file, and goes into each checksum.
	ID uint64 `json:"id"`
	// Root is the offset of the root block, which ends the file.
	Root  int64 `json:"root"`
	Bytes int64 `json:"bytes"`
	// Entries counts the run's entries by the number of their file.
	Entries map[uint32]int64 `json:"entries"`

	merging bool
}

func (r *run) name() string { return fmt.Sprintf("%016x.run", r.ID) }

// checksum depends on the run and the offset, so that an intact block in the wrong place is noticed.
func (r *run) checksum(block []byte, offset int64) uint32 {
	place := (r.ID ^ uint64(offset)) * 0x9e3779b97f4a7c15
	return crc32.Update(uint32(place>>32), castagnoli, block)
}

// runWriter takes entries in their order.
type runWriter struct {
	run *run
	out io.Writer
	// pending is the bytes after run.Bytes. Its open block begins at start.
	pending []byte
	start   int
	last    uint64
	// blocks and sections are the open section's fences and the root's.
	blocks, sections []byte
}

func (w *runWriter) add(entry []byte) error {
	w.pending = append(binary.AppendUvarint(w.pending, uint64(len(entry))), entry...)
	w.last = binary.BigEndian.Uint64(entry)
	if len(w.pending)-w.start < blockBytes {
		return nil
	}
	w.blocks = w.endBlock(w.blocks)
	if len(w.blocks) == sectionBlocks*fenceBytes {
		w.endSection()
	}
	if len(w.pending) < writeBytes {
		return nil
	}
	return w.flush()
}

// endBlock ends the open block, and appends its fence.
func (w *runWriter) endBlock(fences []byte) []byte {
	offset := w.run.Bytes + int64(w.start)
	w.pending = binary.BigEndian.AppendUint32(w.pending, w.run.checksum(w.pending[w.start:], offset))
	fences = binary.BigEndian.AppendUint64(fences, w.last)
	fences = binary.BigEndian.AppendUint64(fences, uint64(offset))
	fences = binary.BigEndian.AppendUint32(fences, uint32(len(w.pending)-w.start))
	w.start = len(w.pending)
	return fences
}

func (w *runWriter) endSection() {
	w.pending = append(w.pending, w.blocks...)
	w.blocks, w.sections = w.blocks[:0], w.endBlock(w.sections)
}

func (w *runWriter) flush() error {
	_, err := w.out.Write(w.pending)
	w.run.Bytes += int64(len(w.pending))
	w.pending, w.start = w.pending[:0], 0
	return err
}

func (w *runWriter) finish() error {
	if len(w.pending) > w.start {
		w.blocks = w.endBlock(w.blocks)
	}
	if len(w.blocks) > 0 {
		w.endSection()
	}
	w.run.Root = w.run.Bytes + int64(w.start)
	w.pending = append(w.pending, w.sections...)
	w.endBlock(nil)
	return w.flush()
}
