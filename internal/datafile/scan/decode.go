package scan

import (
	"errors"
	"math"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

const (
	// windowEntries is how many entries of a column are decoded at once.
	windowEntries = 512
	// entryBytes is the most memory that a window and its decoder take for each entry.
	entryBytes = 52
)

var errDamaged = errors.New("its levels do not agree with its values")

// window is some decoded entries of a column, in the forms that [values] takes.
// Its bytes point into the current page, so that a value from a dictionary takes no memory until it is copied.
type window struct {
	defs, reps []int16
	nums       []int64
	bytes      [][]byte
}

// decoder returns the next window, which is empty at the end of the column. It reuses the memory of the previous
// window.
type decoder func() (window, error)

func newDecoder(chunk file.ColumnChunkReader, size int64) decoder {
	switch typed := chunk.(type) {
	case *file.BooleanColumnChunkReader:
		return numDecoder(chunk, size, typed.ReadBatchInPage, func(value bool) int64 {
			if value {
				return 1
			}
			return 0
		})
	case *file.Int32ColumnChunkReader:
		return numDecoder(chunk, size, typed.ReadBatchInPage, func(value int32) int64 { return int64(value) })
	case *file.Int64ColumnChunkReader:
		return numDecoder(chunk, size, typed.ReadBatchInPage, func(value int64) int64 { return value })
	case *file.Float32ColumnChunkReader:
		return numDecoder(chunk, size, typed.ReadBatchInPage, func(value float32) int64 {
			return int64(math.Float64bits(float64(value)))
		})
	case *file.Float64ColumnChunkReader:
		return numDecoder(chunk, size, typed.ReadBatchInPage, func(value float64) int64 {
			return int64(math.Float64bits(value))
		})
	case *file.Int96ColumnChunkReader:
		return bytesDecoder(chunk, size, typed.ReadBatchInPage, func(value *pq.Int96) []byte { return value[:] })
	case *file.ByteArrayColumnChunkReader:
		return bytesDecoder(chunk, size, typed.ReadBatchInPage, func(value *pq.ByteArray) []byte { return *value })
	case *file.FixedLenByteArrayColumnChunkReader:
		return bytesDecoder(chunk, size, typed.ReadBatchInPage,
			func(value *pq.FixedLenByteArray) []byte { return *value })
	}
	return func() (window, error) { return window{}, errors.New("its physical type is unknown") }
}

type readFunc[T any] func(entries int64, values []T, defs, reps []int16) (total int64, read int, err error)

func numDecoder[T any](chunk file.ColumnChunkReader, size int64, read readFunc[T], convert func(T) int64) decoder {
	nums := make([]int64, size)
	return decoderOf(chunk, size, read, func(w *window, values []T) {
		for i, value := range values {
			nums[i] = convert(value)
		}
		w.nums = nums[:len(values)]
	})
}

func bytesDecoder[T any](chunk file.ColumnChunkReader, size int64, read readFunc[T], convert func(*T) []byte) decoder {
	bytes := make([][]byte, size)
	return decoderOf(chunk, size, read, func(w *window, values []T) {
		for i := range values {
			bytes[i] = convert(&values[i])
		}
		w.bytes = bytes[:len(values)]
	})
}

func decoderOf[T any](chunk file.ColumnChunkReader, size int64, read readFunc[T], convert func(*window, []T)) decoder {
	values, defs, reps := make([]T, size), make([]int16, size), make([]int16, size)
	maxDef, maxRep := chunk.Descriptor().MaxDefinitionLevel(), chunk.Descriptor().MaxRepetitionLevel()
	return func() (window, error) {
		entries, count, err := read(size, values, defs, reps)
		if err != nil {
			return window{}, err
		}
		w := window{defs: defs[:entries]}
		if maxRep > 0 {
			w.reps = reps[:entries]
		}
		convert(&w, values[:count])
		for i, def := range w.defs {
			if def == maxDef {
				count--
			}
			if def < 0 || def > maxDef || reps[i] < 0 || reps[i] > maxRep {
				return window{}, errDamaged
			}
		}
		if count != 0 {
			return window{}, errDamaged
		}
		return w, nil
	}
}
