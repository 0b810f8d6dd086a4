package column

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"unsafe"
)

// An image is some rows serialised into one byte slice, which holds no pointer for the collector to follow. Only this
// process can read it. An image starts with its length and row count, followed by three counts and the slices of each
// leaf. Each slice is aligned, provided that the image starts at a multiple of imageAlign. The image's length is also a
// multiple of imageAlign.
const (
	imageAlign, imageHeaderBytes = 8, 8
	// leafHeaderBytes is the most that a leaf's counts and padding take.
	leafHeaderBytes = 3*binary.MaxVarintLen32 + imageAlign
)

var errImage = errors.New("the image of a buffer is damaged")

// sameDefs has a run of each low definition level. The image of a column with no NULL stores no definition levels; its
// reader uses these runs instead.
var sameDefs = func() (runs [4][4096]int16) {
	for def := range runs {
		for i := range runs[def] {
			runs[def][i] = int16(def)
		}
	}
	return runs
}()

func hasSameDefs(node *Node, levels, values int) bool {
	return levels == values && int(node.Def) < len(sameDefs) && levels <= len(sameDefs[0])
}

// ImageSize is the most that [Buffer.AppendImage] appends.
func (b *Buffer) ImageSize() int {
	size := imageHeaderBytes + imageAlign
	for _, node := range b.Layout.Leaves {
		l := b.Leaf(node)
		size += leafHeaderBytes + 2*len(l.Reps) + 8*len(l.Nums) + 4*len(l.Lens) + len(l.Data)
		if !hasSameDefs(node, len(l.Defs), l.Values()) {
			size += 2 * len(l.Defs)
		}
	}
	return size
}

// AppendImage appends the buffer's rows to other images. No row may be open.
func (b *Buffer) AppendImage(images []byte) []byte {
	image := binary.LittleEndian.AppendUint64(images[len(images):], uint64(b.rows)<<32)
	for _, node := range b.Layout.Leaves {
		image = appendLeaf(image, node, b.Leaf(node))
	}
	image = aligned(image, imageAlign)
	binary.LittleEndian.PutUint32(image, uint32(len(image)/imageAlign))
	// If images had room, the image is in its place already and nothing is copied.
	return append(images, image...)
}

// merging pools the buffers in which images are merged, up to keptMergeBytes each.
var merging = sync.Pool{New: func() any { return &Buffer{} }}

const keptMergeBytes = 1 << 20

// AppendMerged appends one image with the rows of all the images in the blocks, which must be undamaged, aligned and
// made with layout l.
func (l *Layout) AppendMerged(images []byte, blocks ...[]byte) []byte {
	all, _ := merging.Get().(*Buffer)
	all.Layout, all.leaves = l, slices.Grow(all.leaves[:0], len(l.Leaves))[:len(l.Leaves)]
	for _, block := range blocks {
		for len(block) > 0 {
			r := readImage(block)
			if r.packed {
				all.addPacked(r.image[imageHeaderBytes:], r.rows)
			} else {
				all.addLeaves(&r)
			}
			block = block[len(r.image):]
		}
	}
	images = all.AppendImage(images)
	if all.Size() <= keptMergeBytes {
		all.Reset()
		merging.Put(all)
	}
	return images
}

// AddImage appends a copy of the rows of an image that was made with the same layout.
func (b *Buffer) AddImage(image []byte) error {
	if len(image) < imageHeaderBytes || int(binary.LittleEndian.Uint32(image))*imageAlign != len(image) {
		return errImage
	}
	if uintptr(unsafe.Pointer(&image[0]))%imageAlign != 0 {
		image = slices.Clone(image)
	}
	r := readImage(image)
	if r.packed || !b.addLeaves(&r) {
		return errImage
	}
	return nil
}

// addLeaves reports whether the image was whole.
func (b *Buffer) addLeaves(r *imageReader) bool {
	for _, node := range b.Layout.Leaves {
		var leaf Leaf
		r.next(node, &leaf)
		if r.damaged {
			return false
		}
		b.Leaf(node).extend(&leaf)
	}
	b.rows += r.rows
	return true
}

// IsOneImage reports whether a block has one image, which is not packed.
func IsOneImage(block []byte) bool {
	r := readImage(block)
	return !r.packed && len(r.image) == len(block)
}

// View returns the rows of the images in the blocks, which must be undamaged, aligned and made with layout l. The rows
// must not be changed. They share the memory of a single block for which [IsOneImage] holds.
func (l *Layout) View(blocks ...[]byte) *Buffer {
	image := blocks[0]
	if len(blocks) > 1 || !IsOneImage(image) {
		size := 0
		for _, block := range blocks {
			size += len(block)
		}
		image = l.AppendMerged(make([]byte, 0, size), blocks...)
	}
	r, view := readImage(image), NewBuffer(l)
	view.rows = r.rows
	for i, node := range l.Leaves {
		r.next(node, &view.leaves[i])
	}
	return view
}

func appendLeaf(image []byte, node *Node, leaf *Leaf) []byte {
	for _, count := range [...]int{len(leaf.Defs), leaf.Values(), len(leaf.Data)} {
		image = binary.AppendUvarint(image, uint64(count))
	}
	if !hasSameDefs(node, len(leaf.Defs), leaf.Values()) {
		image = appendItems(image, leaf.Defs)
	}
	if node.Rep > 0 {
		image = appendItems(image, leaf.Reps)
	}
	if !node.InBytes {
		return appendItems(image, leaf.Nums)
	}
	return appendItems(appendItems(image, leaf.Lens), leaf.Data)
}

type item interface{ int16 | int64 | byte | uint32 }

func appendItems[T item](image []byte, items []T) []byte {
	size := int(unsafe.Sizeof(T(0)))
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*size)
	return append(aligned(image, size), raw...)
}

func aligned(image []byte, to int) []byte {
	gap := -len(image) & (to - 1)
	return slices.Grow(image, gap)[:len(image)+gap]
}

// imageReader reads the leaves of an image in order.
type imageReader struct {
	image           []byte
	at, rows        int
	packed, damaged bool
}

// readImage starts on the first image of a block.
func readImage(block []byte) imageReader {
	header := binary.LittleEndian.Uint64(block)
	return imageReader{
		image: block[:int(uint32(header))*imageAlign], at: imageHeaderBytes,
		rows: int(header &^ packedBit >> 32), packed: header&packedBit != 0,
	}
}

func (r *imageReader) next(node *Node, leaf *Leaf) {
	levels, values, data := r.count(), r.count(), r.count()
	*leaf = (Leaf{rows: r.rows})
	if hasSameDefs(node, levels, values) {
		leaf.Defs = sameDefs[node.Def][:levels:levels]
	} else {
		leaf.Defs = nextItems[int16](r, levels)
	}
	if node.Rep > 0 {
		leaf.Reps = nextItems[int16](r, levels)
	}
	if node.InBytes {
		leaf.Lens = nextItems[uint32](r, values)
		leaf.Data = nextItems[byte](r, data)
	} else {
		leaf.Nums = nextItems[int64](r, values)
	}
}

func (r *imageReader) count() int {
	count, size := binary.Uvarint(r.image[r.at:])
	if size <= 0 || count > math.MaxInt/16 {
		r.damaged = true
		return 0
	}
	r.at += size
	return int(count)
}

func nextItems[T item](r *imageReader, count int) []T {
	size := int(unsafe.Sizeof(T(0)))
	start := r.at + -r.at&(size-1)
	if start+count*size > len(r.image) {
		r.damaged = true
		return nil
	}
	r.at = start + count*size
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&r.image[start])), count)
}
