package output

import (
	"iter"
	"unsafe"

	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/record/column"
)

// blocks pools the segments' memory, so that rows make no garbage.
var blocks budget.Pool[byte]

// segment is some rows, as one image (see [column.Buffer.AppendImage]) or as several short images concatenated.
type segment struct {
	layout *column.Layout
	images []byte
}

// fullBytes is the size from which an image is worth encoding without merging it first. It grows with the columns,
// since each column has a fixed cost.
func fullBytes(layout *column.Layout) int { return 32<<10 + 1024*len(layout.Leaves) }

func (s segment) size() int64 { return int64(cap(s.images)) + int64(unsafe.Sizeof(s)) }

// merge returns one image with the rows of some segments of one layout.
func merge(segments []segment) segment {
	images, size := make([][]byte, len(segments)), 0
	for i, s := range segments {
		images[i], size = s.images, size+len(s.images)
	}
	layout := segments[0].layout
	return segment{layout, layout.AppendMerged(blocks.Get(size), images...)}
}

// release returns the segments' memory to the pool. Nothing may refer to their rows any longer.
func release(segments []segment) {
	for i := range segments {
		blocks.Put(segments[i].images)
		segments[i].images = nil
	}
}

// runs yields each long segment alone, and neighbouring short ones of one layout together.
func runs(segments []segment) iter.Seq[[]segment] {
	return func(yield func([]segment) bool) {
		first, size := 0, 0
		for i, s := range segments {
			size += len(s.images)
			full := fullBytes(s.layout)
			if i+1 < len(segments) && segments[i+1].layout == s.layout &&
				size < full && max(len(s.images), len(segments[i+1].images)) < full/2 {
				continue
			}
			if !yield(segments[first : i+1]) {
				return
			}
			first, size = i+1, 0
		}
	}
}

// lendRows calls use with the segments' rows. It merges short segments by copying them, and shares the memory of the
// others.
func lendRows(segments []segment, use func([]*column.Buffer) error) error {
	var buffers []*column.Buffer
	var copies []segment
	for run := range runs(segments) {
		s := run[0]
		if len(run) > 1 || !column.IsOneImage(s.images) {
			s = merge(run)
			copies = append(copies, s)
		}
		buffers = append(buffers, s.layout.View(s.images))
	}
	defer release(copies)
	return use(buffers)
}
