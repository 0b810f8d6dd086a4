package output

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/partition"
)

// usualRatio is about how many times smaller rows get when they are encoded.
const usualRatio = 4

// dataFile is the file that one writer of a stream has open, if any.
type dataFile struct {
	*stream
	file *fileset.DataFile
	// finished counts the writer's earlier files. counted is how many bytes of the open file were added to Written.
	finished int
	counted  int64
	// inStore and inGroup are the memory that the open file is charged: for the store, and for its open row group.
	inStore, inGroup int64
}

func (f *dataFile) writer() *Writer { return f.files.pending.topic.writer }

func (f *dataFile) add(g group, last bool) error {
	if err := f.open(g.format); err != nil {
		return err
	}
	if err := f.encode(g, last); err != nil {
		return f.file.Explain(err)
	}
	hasEnoughRows := f.files.Summary.Key != nil && f.file.Rows() >= ledger.KeyedFileRows
	if last || hasEnoughRows || f.file.Size() >= g.format.FileBytes {
		return f.finish()
	}
	return nil
}

func (f *dataFile) open(format *datafile.Format) error {
	if f.file != nil && f.file.Format == format {
		return nil
	}
	if err := f.finish(); err != nil {
		return err
	}
	file, err := f.files.CreateDataFile(f.files.pending.topic.Context, &f.described.Table, format)
	if err != nil {
		return err
	}
	f.file, f.counted = file, 0
	if f.finished > 0 {
		f.files.pending.addFile()
	}
	f.file.Cores = f.writer().encoders
	return nil
}

// encode adds g to the file, and leaves the row group open if there is room for more rows. While it waits for the
// store, it holds no resource that other tables share.
func (f *dataFile) encode(g group, last bool) error {
	defer f.count()
	growth := 1.0
	if !last {
		growth = max(1, usualRatio*float64(g.room)/float64(g.size+g.spilled.bytes))
	}
	if growth == 1 && g.spilled.bytes == 0 {
		return lendRows(g.segments, f.file.WriteGroup)
	}
	if err := f.addToGroup(g, growth); err != nil {
		return err
	}
	f.count()
	if w := f.writer(); growth > 1 && f.inGroup < g.room && w.inGroups.Load() <= w.meter.OpenGroups() {
		return nil
	}
	return f.file.WriteGroup(nil)
}

func (f *dataFile) addToGroup(g group, growth float64) error {
	w := f.writer()
	if reload := min(g.spilled.reloadBytes(), budget.Reload(w.cfg.Memory)); reload > 0 {
		if err := w.reloads.Acquire(f.files.pending.topic.Context, reload); err != nil {
			return err
		}
		defer w.reloads.Release(reload)
	}
	room := blocks.Get(int(g.spilled.bytes))
	defer blocks.Put(room)
	older, err := g.spilled.load(room)
	if err != nil {
		return err
	}
	return lendRows(append(older, g.segments...), func(rows []*column.Buffer) error { return f.file.Add(rows, growth) })
}

// count updates the topic's written bytes and the meter with the file's growth.
func (f *dataFile) count() {
	size := f.file.Size()
	f.files.pending.Written.Add(size - f.counted)
	f.counted = size
	f.charge(min(f.file.Written, fileset.UploadBytes), f.file.Held())
}

func (f *dataFile) charge(inStore, inGroup int64) {
	w := f.writer()
	w.meter.Fixed.Add(inStore - f.inStore + inGroup - f.inGroup)
	w.inGroups.Add(inGroup - f.inGroup)
	f.inStore, f.inGroup = inStore, inGroup
}

func (f *dataFile) finish() error {
	if f.file == nil {
		return nil
	}
	defer f.close()
	file, err := f.file.Finish()
	if err != nil {
		return err
	}
	f.count()
	if f.ofKeys {
		file.Content, file.Columns = control.ContentKeys, nil
	} else {
		file.SpecID, file.Partition = f.described.Spec.ID(), partition.Values(f.key)
	}
	f.finished++
	return f.files.Add(f.files.pending.topic.Context, file, f.rank)
}

// close aborts the file, unless it is confirmed.
func (f *dataFile) close() {
	if f.file != nil {
		f.file.Abort()
		f.file = nil
		f.charge(0, 0)
	}
}
