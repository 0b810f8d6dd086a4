// Package survey finds out what a retype would do to a table's values. It only reads.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/tablefmt"
)

const (
	maxExamples = 5
	// defaultMemory is for options that give none.
	defaultMemory = 256 << 20
	// filesAtOnce bounds the files whose deleted positions are in memory.
	filesAtOnce = 64
)

// Options are all optional.
type Options struct {
	// Memory is the most that reading one file may take.
	Memory int64
	// Progress is called before the first file and after each, with the sizes of the files.
	Progress func(doneBytes, totalBytes int64)
}

// Result describes the live rows. A retype fails if any value is lost.
type Result struct {
	Rows int64 `json:"rows"`
	convert.Counts
	// Examples has the first few lost values.
	Examples []Example `json:"examples,omitempty"`
}

// Example is a value that would be lost. Path and Value are as in a rescued value, but cut.
type Example struct {
	Path  string `json:"path"`
	Value string `json:"value"`
	// Origin is nil if the row does not say which record it came from.
	Origin *Origin `json:"origin,omitempty"`
}

// Origin is a record's place in Kafka.
type Origin struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// survey is the state of one run.
type survey struct {
	Result
	converter *convert.Converter
	// columns has what the conversion reads. origins is nil if the table has no origin column.
	columns, origins *scan.Projection
	origin           tablefmt.Origin
}

// Run converts the values of the swaps' old fields, and writes them nowhere. The new fields need not be reserved.
func Run(ctx context.Context, pinned dest.Snapshot, swaps []retype.Swap, options Options) (Result, error) {
	s, err := newSurvey(pinned.Table(), swaps)
	if err != nil {
		return Result{}, err
	}
	files, err := pinned.Files(ctx, pinned.ID())
	if err != nil {
		return Result{}, fmt.Errorf("list the data files: %w", err)
	}
	var done, total int64
	for _, file := range files {
		total += file.Bytes
	}
	progress := func(bytes int64) {
		done += bytes
		if options.Progress != nil {
			options.Progress(done, total)
		}
	}
	progress(0)
	for files := range slices.Chunk(files, filesAtOnce) {
		deleted, err := deletedIn(ctx, pinned, files)
		if err != nil {
			return Result{}, err
		}
		for _, file := range files {
			dropped := scan.DroppedOf(deleted[file.Path], file.Rows)
			from := scan.Input{File: file.File, Limit: cmp.Or(options.Memory, defaultMemory), Dropped: dropped}
			if err := s.read(ctx, from); err != nil {
				return Result{}, err
			}
			progress(file.Bytes)
		}
	}
	s.Counts = s.converter.Counts
	return s.Result, nil
}

func newSurvey(table dest.Table, swaps []retype.Swap) (*survey, error) {
	columns, err := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	if err != nil {
		return nil, err
	}
	s := &survey{}
	s.converter, err = convert.New(convert.Table{Schema: table.Schema, Former: table.Former, Columns: columns}, swaps)
	if err != nil {
		return nil, err
	}
	if s.origin, err = tablefmt.FindOrigin(table.Schema); err == nil {
		s.origins, err = scan.Project(table, s.origin.Topic.ID, s.origin.Partition.ID, s.origin.Offset.ID)
		if err != nil {
			return nil, err
		}
	}
	s.columns, err = scan.Project(table, s.converter.Reads()...)
	return s, err
}

func deletedIn(ctx context.Context, pinned dest.Snapshot, files []dest.DataFile) (map[string]*roaring64.Bitmap, error) {
	var paths []string
	for _, file := range files {
		if len(file.Deletes) > 0 || file.HasEqualityDeletes {
			paths = append(paths, file.Path)
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	deleted, err := pinned.DeletedPositions(ctx, pinned.ID(), paths)
	if err != nil {
		return nil, fmt.Errorf("read the delete files: %w", err)
	}
	return deleted, nil
}

// read surveys one file. It reads the origin column only if the file has given examples.
func (s *survey) read(ctx context.Context, from scan.Input) error {
	// rows has the number, among the file's live rows, of the row of each new example.
	var rows []int64
	before := s.Rows
	s.converter.OnLoss = func(loss *convert.LossError) error {
		if len(s.Examples) < maxExamples {
			example := Example{Path: fmt.Sprintf("%.200s", loss.Path), Value: fmt.Sprintf("%.100s", loss.JSON)}
			s.Examples, rows = append(s.Examples, example), append(rows, s.Rows-before+int64(loss.Row))
		}
		return nil
	}
	err := s.columns.Read(ctx, from, func(b *scan.Batch) error {
		if err := s.converter.Convert(convert.LeavesOf(b.Layout, b.Leaves), b.Rows); err != nil {
			return &scan.Error{Path: from.File.Path, Lasting: true, Err: err}
		}
		s.Rows += int64(b.Rows)
		return ctx.Err()
	})
	if err != nil || len(rows) == 0 || s.origins == nil {
		return err
	}
	return s.findOrigins(ctx, from, rows, s.Examples[len(s.Examples)-len(rows):])
}

func (s *survey) findOrigins(ctx context.Context, from scan.Input, rows []int64, examples []Example) error {
	var row int64
	return s.origins.Read(ctx, from, func(b *scan.Batch) error {
		topics, partitions := b.Cursor(s.origin.Topic.ID), b.Cursor(s.origin.Partition.ID)
		offsets := b.Cursor(s.origin.Offset.ID)
		for end := row + int64(b.Rows); row < end; row++ {
			topic, hasTopic := topics.Next()
			partition, hasPartition := partitions.Next()
			offset, hasOffset := offsets.Next()
			for i := range rows {
				if rows[i] == row && hasTopic && hasPartition && hasOffset {
					examples[i].Origin = &Origin{string(topic.Bytes), int32(partition.Num), offset.Num}
				}
			}
		}
		return ctx.Err()
	})
}
