package output

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/record/column"
)

const (
	// maxGroupBytes bounds the bytes of rows that are encoded in one go. More would slow down a flush.
	maxGroupBytes = 64 << 20
	// usualStepBytes is how many bytes of rows are added to an open row group at a time. A wide table takes up to twice
	// that.
	usualStepBytes, leafStepBytes = 16 << 20, 160 << 10
	// minGroupBytes is the smallest row group that is written before the flush. Smaller buffers are spilled.
	minGroupBytes = 8 << 20
	// bufferBytes is the memory of a partitionBuffer itself, with its entry in the table's map.
	bufferBytes = 256
	// Rows that come a few at a time fill blocks of these sizes, which are never copied to grow.
	minTailBlock, maxTailBlock = 1 << 10, 4 << 10
	// spillPause is how long to wait after a failed spill before trying again.
	spillPause = time.Minute
)

// partitionBuffer holds the rows of one table partition that are not yet in a row group.
type partitionBuffer struct {
	table *table
	key   string
	// spilled has the oldest rows, then segments, then last. These rows may have older layouts than the table's
	// current one, which extends them all, so a new column does not end a file.
	spilled  spilledRows
	segments []segment
	// last follows the segments, and may have room for more rows. Few buffers are in the CPU's cache, so it lies here.
	last segment
	// tail counts the segments before last that gather the rows which come a few at a time. tailBytes is about their
	// length, with last.
	tail, tailBytes int
	// size is the memory of the segments, and largest is the size of the largest image appended.
	size, largest int64
	// stream is set once the buffer has sent a row group.
	stream *stream
}

func newPartitionBuffer(t *table, key string) *partitionBuffer {
	b := &partitionBuffer{table: t, key: key}
	t.reportedFiles()
	t.buffers[key] = b
	t.topic.pending.addFile()
	t.topic.writer.meter.Fixed.Add(int64(bufferBytes + len(key)))
	return b
}

func (b *partitionBuffer) charge(delta int64) {
	if delta != 0 {
		b.size += delta
		b.table.topic.writer.meter.Filling.Add(delta)
		b.table.topic.pending.Buffered.Add(delta)
	}
}

// append copies the cursor's next rows.
func (b *partitionBuffer) append(from *column.Cursor, count int) {
	if packed := from.NextPacked(count); packed != nil {
		b.makeRoom(len(packed))
		b.last.images = append(b.last.images, packed...)
	} else {
		rows := from.Next(count)
		b.makeRoom(rows.ImageSize())
		b.last.images = rows.AppendImage(b.last.images)
	}
	switch full := fullBytes(b.last.layout); {
	case b.tail == 0 && b.tailBytes >= full:
		b.endTail()
	case b.tailBytes >= 2*full:
		b.mergeTail()
	}
}

// makeRoom readies the last segment for an image of the given size.
func (b *partitionBuffer) makeRoom(size int) {
	layout := b.table.format.Layout
	if b.last.layout != layout || size >= fullBytes(layout) {
		b.endTail()
	}
	if len(b.last.images)+size > cap(b.last.images) {
		b.endLast()
		b.last = segment{layout, blocks.Get(max(size, min(max(b.tailBytes, minTailBlock), maxTailBlock)))}
		b.charge(b.last.size())
	}
	b.tailBytes, b.largest = b.tailBytes+size, max(b.largest, int64(size))
}

func (b *partitionBuffer) endLast() {
	if b.last.images != nil {
		b.segments, b.tail, b.last = append(b.segments, b.last), b.tail+1, segment{}
	}
}

// endTail leaves all rows in segments that will not change.
func (b *partitionBuffer) endTail() {
	b.endLast()
	b.tail, b.tailBytes = 0, 0
}

// mergeTail makes one image of the tail, which can then be encoded without a copy.
func (b *partitionBuffer) mergeTail() {
	b.endLast()
	first := len(b.segments) - b.tail
	merged := merge(b.segments[first:])
	grown := merged.size()
	for _, s := range b.segments[first:] {
		grown -= s.size()
	}
	release(b.segments[first:])
	b.segments, b.tail, b.tailBytes = append(b.segments[:first], merged), 0, 0
	b.charge(grown)
}

// groupRoom is the memory that the buffer's row group may take while it stays open for more rows. It is 0 if so many
// files share the memory for open row groups that their dictionaries alone would fill it.
func (b *partitionBuffer) groupRoom() int64 {
	w := b.table.topic.writer
	room := w.meter.OpenGroups() / max(w.openFiles.Load(), int64(len(b.table.buffers)), 1)
	room = min(room, w.meter.OpenGroup(), b.table.format.GroupBytes)
	if room <= b.stepBytes() {
		return 0
	}
	return room
}

// stepBytes is how many bytes of rows are encoded at a time: enough for each column's pages to compress well.
func (b *partitionBuffer) stepBytes() int64 {
	usual := min(usualStepBytes, b.table.topic.writer.meter.Limit/16)
	return min(max(usual, int64(leafStepBytes*len(b.table.format.Layout.Leaves))), 2*usual)
}

// isFull reports whether the rows must be sent. The limits leave room to fill the next row group while this one is
// encoded, and to read spilled rows back.
func (b *partitionBuffer) isFull() bool {
	w, size := b.table.topic.writer, b.size+b.spilled.bytes
	return size >= min(b.table.format.GroupBytes, maxGroupBytes, w.meter.Limit/3) ||
		size >= b.stepBytes() && b.groupRoom() > 0 || b.spilled.reloadBytes() >= budget.Reload(w.cfg.Memory)/2
}

// cut removes and returns the buffer's rows.
func (b *partitionBuffer) cut() group {
	t := b.table
	b.endTail()
	g := group{format: t.format, spilled: b.spilled, segments: b.segments, size: b.size, room: b.groupRoom()}
	if b.stream == nil {
		b.stream = newStream(t, b.key)
	}
	// A page is never smaller than a value, and the encoder holds it twice.
	if b.largest > keptStageBytes {
		g.scratch = 2 * b.largest
	}
	t.topic.uploads.add(g.size + g.scratch)
	t.topic.writer.meter.Filling.Add(-g.size)
	b.spilled, b.segments, b.size, b.largest = spilledRows{}, nil, 0, 0
	return g
}

// send queues the rows for encoding. The file stays open for more, unless too many files are open.
func (b *partitionBuffer) send() {
	if g := b.cut(); !b.stream.add(g) {
		b.table.topic.pending.finish([]*partitionBuffer{b})
	}
}

// end queues the remaining rows as the stream's last group. It returns the stream if no goroutine is writing it yet.
func (b *partitionBuffer) end() *stream {
	delete(b.table.buffers, b.key)
	b.table.topic.writer.meter.Fixed.Add(-int64(bufferBytes + len(b.key)))
	if g := b.cut(); b.stream.end(g) {
		return nil
	}
	return b.stream
}

// freeMemory frees the largest buffers, of any topic, until the rest are within the budget.
func (w *Writer) freeMemory() {
	excess := w.meter.Excess()
	if excess == 0 {
		return
	}
	var buffers []*partitionBuffer
	for _, t := range w.topics {
		for _, table := range t.filled {
			buffers = slices.AppendSeq(buffers, maps.Values(table.buffers))
			if table.keyFile != nil {
				buffers = slices.AppendSeq(buffers, maps.Values(table.keyFile.buffers))
			}
		}
	}
	slices.SortFunc(buffers, func(x, y *partitionBuffer) int { return cmp.Compare(y.size, x.size) })
	for _, b := range buffers {
		if excess <= 0 || b.size == 0 {
			return
		}
		excess -= b.size
		switch {
		case b.size >= min(minGroupBytes, w.meter.Limit/16) && (b.stream != nil || w.canOpenFile()):
			b.send()
		case !b.spill():
			b.table.topic.pending.finish([]*partitionBuffer{b})
		}
	}
}

// spill moves the rows to disk, and reports whether it could.
func (b *partitionBuffer) spill() bool {
	w, pending := b.table.topic.writer, b.table.topic.pending
	if w.now().Before(w.spillAt) {
		return false
	}
	b.endTail()
	longer, err := b.spilled.with(&pending.spill, b.segments)
	if err != nil {
		w.spillAt = w.now().Add(spillPause)
		w.log.Warn().Err(err).Msg("cannot spill rows to disk, so files will be smaller; " +
			"point TMPDIR at a folder with free space, or raise `memory`")
		return false
	}
	pending.Written.Add(longer.bytes - b.spilled.bytes)
	b.charge(-b.size)
	release(b.segments)
	b.spilled, b.segments = longer, nil
	return true
}
