// Package writeprops reads the table properties that say how data files are written.
// Every writer of data files uses it, so that they all follow the same settings.
package writeprops

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"

	_ "github.com/icefence/icefence/internal/hadooplz4" // Registers the codec.
)

// The keys, as Iceberg names them.
const (
	CodecKey          = "write.parquet.compression-codec"
	LevelKey          = "write.parquet.compression-level"
	GroupSizeKey      = "write.parquet.row-group-size-bytes"
	PageSizeKey       = "write.parquet.page-size-bytes"
	PageRowsKey       = "write.parquet.page-row-limit"
	DictionarySizeKey = "write.parquet.dict-size-bytes"
	FileSizeKey       = "write.target-file-size-bytes"
	ShredKey          = "write.parquet.shred-variants"
	MetricsDefaultKey = "write.metadata.metrics.default"
	MetricsColumnKey  = "write.metadata.metrics.column."
	MetricsMaxKey     = "write.metadata.metrics.max-inferred-column-defaults"
)

// Settings is what a table's properties ask of its files.
type Settings struct {
	// FileBytes and GroupBytes are the sizes at which to end a file and a row group.
	FileBytes, GroupBytes int64
	// PageRows is 0 if the table sets no limit.
	PageBytes, PageRows, DictionaryBytes int
	Compression                          compress.Compression
	Level                                int
	// ShredVariants says that the frequent fields of variants get typed columns.
	ShredVariants bool
	// Metrics has a mode for each leaf column.
	Metrics []MetricsMode
	// Ignored explains each property whose value could not be used.
	Ignored []string
}

// MetricsMode says which statistics a column gets. Length is where bounds are cut, or 0 for no bounds.
type MetricsMode struct {
	Counts bool
	Length int
	// Size asks for the column's size even without counts. No property sets it.
	Size bool
}

// Leaf is a primitive column. Path is its full name in Iceberg.
type Leaf struct {
	Path     string
	Repeated bool
}

// Read parses the properties. It replaces an unusable value by the default, and never fails.
// The top-level column named by favoured gets default metrics, however many columns the table has.
func Read(properties map[string]string, leaves []Leaf, favoured string) Settings {
	var f Settings
	f.FileBytes = f.number(properties, FileSizeKey, 512<<20, 1, math.MaxInt64)
	f.GroupBytes = min(f.number(properties, GroupSizeKey, 128<<20, 1, math.MaxInt64), f.FileBytes)
	f.PageBytes = int(f.number(properties, PageSizeKey, 1<<20, 1, 1<<30))
	f.PageRows = int(f.number(properties, PageRowsKey, 0, 1, math.MaxInt32))
	f.DictionaryBytes = int(f.number(properties, DictionarySizeKey, 8<<20, 0, 1<<30))
	f.ShredVariants = f.flag(properties, ShredKey, true)
	f.readCodec(properties)
	f.readMetrics(properties, leaves, favoured)
	return f
}

func (f *Settings) ignore(key, value, want string) {
	f.Ignored = append(f.Ignored, fmt.Sprintf("%s is %.40q, but must be %s", key, value, want))
}

func (f *Settings) number(properties map[string]string, key string, fallback, lowest, highest int64) int64 {
	text, set := properties[key]
	if !set {
		return fallback
	}
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || value < lowest || value > highest {
		f.ignore(key, text, fmt.Sprintf("a whole number from %d to %d", lowest, highest))
		return fallback
	}
	return value
}

func (f *Settings) flag(properties map[string]string, key string, fallback bool) bool {
	text, set := properties[key]
	value, err := strconv.ParseBool(strings.TrimSpace(text))
	if err == nil {
		return value
	}
	if set {
		f.ignore(key, text, "true or false")
	}
	return fallback
}

func (f *Settings) readCodec(properties map[string]string) {
	f.Level = compress.DefaultCompressionLevel
	switch name := strings.ToLower(strings.TrimSpace(properties[CodecKey])); name {
	case "uncompressed", "none":
		f.Compression = compress.Codecs.Uncompressed
	case "snappy":
		f.Compression = compress.Codecs.Snappy
	case "lz4":
		f.Compression = compress.Codecs.Lz4
	case "lz4_raw":
		f.Compression = compress.Codecs.Lz4Raw
	case "gzip":
		f.Compression, f.Level = compress.Codecs.Gzip, int(f.number(properties, LevelKey, 6, 0, 9))
	case "brotli":
		f.Compression, f.Level = compress.Codecs.Brotli, int(f.number(properties, LevelKey, 1, 0, 11))
	default:
		if name != "" && name != "zstd" {
			f.ignore(CodecKey, name, "zstd, snappy, gzip, lz4, lz4_raw, brotli or uncompressed")
		}
		// Iceberg's clients write -1 for "the default".
		f.Compression, f.Level = compress.Codecs.Zstd, max(1, int(f.number(properties, LevelKey, 1, -7, 22)))
	}
}

func (f *Settings) readMetrics(properties map[string]string, leaves []Leaf, favoured string) {
	fallback := f.mode(properties, MetricsDefaultKey, MetricsMode{Counts: true, Length: 16})
	inferred := f.number(properties, MetricsMaxKey, 100, 0, math.MaxInt32)
	if _, explicit := properties[MetricsDefaultKey]; explicit {
		inferred = math.MaxInt32
	}
	for i, leaf := range leaves {
		var mode MetricsMode
		if int64(i) < inferred || strings.HasPrefix(leaf.Path, favoured+".") {
			mode = fallback
		}
		mode = f.mode(properties, MetricsColumnKey+leaf.Path, mode)
		if leaf.Repeated {
			mode.Length = 0 // No filter can use bounds inside a list or map.
		}
		f.Metrics = append(f.Metrics, mode)
	}
}

func (f *Settings) mode(properties map[string]string, key string, fallback MetricsMode) MetricsMode {
	text, set := properties[key]
	if !set {
		return fallback
	}
	name := strings.ToLower(strings.TrimSpace(text))
	switch name {
	case "none":
		return MetricsMode{}
	case "counts":
		return MetricsMode{Counts: true}
	case "full":
		return MetricsMode{Counts: true, Length: math.MaxInt32}
	}
	var length int32
	if _, err := fmt.Sscanf(name, "truncate(%d)", &length); err != nil || length <= 0 {
		f.ignore(key, text, "none, counts, truncate(N) or full")
		return fallback
	}
	return MetricsMode{Counts: true, Length: int(length)}
}
