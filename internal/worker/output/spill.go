package output

import (
	"encoding/binary"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/spill"
)

// headerBytes is the length of a chunk's header, which precedes its images: the offset, length and checksum of the
// previous chunk, and an index into [spilledRows.layouts].
const headerBytes = 24

// spilledRows is one table partition's rows on disk. Each chunk points to the previous chunk, so the memory used does
// not grow with the number of chunks.
type spilledRows struct {
	file   *spill.File
	newest spill.Chunk
	// bytes is the length of all chunks.
	bytes   int64
	layouts []*column.Layout
}

// reloadBytes is the memory that load needs: the chunks, and a copy of the short ones.
func (s spilledRows) reloadBytes() int64 { return 2 * s.bytes }

// with writes the segments to file, and returns s with them added. After an error s is still valid.
func (s spilledRows) with(file *spill.File, segments []segment) (spilledRows, error) {
	for run := range runs(segments) {
		layout, size := run[0].layout, headerBytes
		if !slices.Contains(s.layouts, layout) {
			s.layouts = append(s.layouts, layout)
		}
		for _, segment := range run {
			size += len(segment.images)
		}
		order := binary.LittleEndian
		chunk := order.AppendUint64(blocks.Get(size), uint64(s.newest.Offset))
		chunk = order.AppendUint32(order.AppendUint64(chunk, uint64(s.newest.Length)), s.newest.Checksum)
		chunk = order.AppendUint32(chunk, uint32(slices.Index(s.layouts, layout)))
		for _, segment := range run {
			chunk = append(chunk, segment.images...)
		}
		var err error
		s.newest, err = file.Append(chunk)
		blocks.Put(chunk)
		if err != nil {
			return spilledRows{}, err
		}
		s.file, s.bytes = file, s.bytes+s.newest.Length
	}
	return s, nil
}

// load returns the rows in the order in which they were added. It reads them into room, which must have the capacity.
func (s spilledRows) load(room []byte) (segments []segment, err error) {
	room, order := room[:s.bytes], binary.LittleEndian
	for next := s.newest; next.Length > 0; {
		chunk, err := s.file.Read(next, room)
		if err != nil {
			return nil, err
		}
		next = spill.Chunk{
			Offset: int64(order.Uint64(chunk)), Length: int64(order.Uint64(chunk[8:])),
			Checksum: order.Uint32(chunk[16:]),
		}
		layout := s.layouts[order.Uint32(chunk[20:])]
		segments, room = append(segments, segment{layout, chunk[headerBytes:]}), room[len(chunk):]
	}
	slices.Reverse(segments)
	return segments, nil
}
