package control

import "slices"

// Report is a worker's claim about one topic: for these ranges, these files hold
// every record that belongs in a table. Every file is durable before the report is sent.
type Report struct {
	Header
	Sender
	// Round is the round that the report answers, if any.
	Round      string `json:"round,omitempty"`
	Topic      string `json:"topic"`
	TopicID    string `json:"topic_id"`
	Generation int64  `json:"generation"`
	// Routing is a hash of the rules that chose each record's tables.
	Routing string       `json:"routing,omitempty"`
	Ranges  []Range      `json:"ranges"`
	Tables  []TableFiles `json:"tables,omitempty"`
	// Dropped counts the records that a rule kept out of every table, such as tombstones.
	Dropped int64 `json:"dropped,omitempty"`
	// Records counts the records in the ranges. Misfits counts, by reason, the records that did not fit a table.
	Records int64            `json:"records,omitempty"`
	Misfits map[string]int64 `json:"misfits,omitempty"`
	Unknown UnknownFields    `json:"unknown_fields,omitzero"`
	// Rescued counts, by table and column, the values that were kept in `_rescued`.
	Rescued map[string]map[string]int64 `json:"rescued,omitempty"`
	// RescuedRecords counts the records that have such a value, unless a widening is to move it into its column.
	RescuedRecords int64 `json:"rescued_records,omitempty"`
	// Widenings holds, by table, the changes of type that records call for: records in the ranges, or one that waits.
	Widenings map[string][]TypeChange `json:"widenings,omitempty"`
	// Settings and Features are as in an [Announce].
	Settings string   `json:"settings,omitempty"`
	Features []string `json:"features,omitempty"`
	// Problem is set while the worker cannot read or write the topic.
	Problem *Problem `json:"problem,omitempty"`
}

// UnknownFields counts the records that were loaded without some of their fields, because their schema lacks those
// fields.
type UnknownFields struct {
	Records int64 `json:"records"`
	// Fields names a few, as in "field 7 of shop.Order".
	Fields []string `json:"fields,omitempty"`
}

// Range is the offsets [From, To) of one partition. To is the consumer's position, not the last row written.
type Range struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
	// MaxTimestampMs is the latest record timestamp in the range, or 0 if it holds no record.
	MaxTimestampMs int64 `json:"max_timestamp_ms,omitempty"`
	// OpenTo is the consumer's position if the range ends early because an archive's open object starts at To.
	// Otherwise it is 0.
	OpenTo int64 `json:"open_to,omitempty"`
	// Position is the furthest that the worker knows the partition to have been read.
	Position Position `json:"position,omitzero"`
}

// TableFiles is one table's part of a [Report].
// For an archive, Table is the URL of the topic's folder, and UUID is "archive".
type TableFiles struct {
	Table string `json:"table"`
	UUID  string `json:"uuid"`
	// DeadLetters marks a dead-letter table, which holds the records that did not fit their own table.
	DeadLetters bool `json:"dead_letters,omitempty"`
	// Key is set for a keyed table, whose files then include its key files. Rows counts only the rows of data files.
	Key *Key `json:"key,omitempty"`
	// Starts holds the table's ledger for each partition where the worker skipped to it.
	// Elsewhere the table's rows start at the range's From.
	Starts Offsets `json:"starts,omitempty"`
	// RedrivenOnto is set if the rows were dead letters. In a keyed table they rank by their offsets.
	RedrivenOnto *RedriveBase `json:"redriven_onto,omitempty"`

	// Rows, Bytes and FileCount are totals over the files, wherever these are listed.
	Rows      int64 `json:"rows"`
	Bytes     int64 `json:"bytes"`
	FileCount int   `json:"file_count"`
	// OldestFileMs is when the oldest of the files was created.
	OldestFileMs int64 `json:"oldest_file_ms"`

	Files []File `json:"files,omitempty"`
	// FilesAt replaces Files in a large report. It is the path of a [FileList] under the table's data location.
	FilesAt string `json:"files_at,omitempty"`
	// Objects replaces Files and FilesAt for an archive. Each partition's objects are in offset order.
	Objects []Object `json:"objects,omitempty"`
}

// WithoutMetrics returns a copy that is small enough for a task.
func (t TableFiles) WithoutMetrics() TableFiles {
	t.Files = slices.Clone(t.Files)
	for i := range t.Files {
		t.Files[i].Columns, t.Files[i].SplitOffsets = nil, nil
	}
	return t
}

// Object is an archive's object that waits to be published.
type Object struct {
	Partition int32 `json:"partition"`
	// First and Last are the offsets of its first and last record.
	First   int64 `json:"first"`
	Last    int64 `json:"last"`
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
	// Encoding is a value of the `archive.encoding` setting.
	Encoding string `json:"encoding"`
	// Staged is its name in the topic's staging folder.
	Staged string `json:"staged"`
	// SHA256 is the hash of its bytes, in hexadecimal.
	SHA256 string `json:"sha256"`
}

// FileList is the content of the file that [TableFiles.FilesAt] names.
type FileList struct {
	Header
	Files []File `json:"files"`
}

// The values of [File.Content].
const (
	ContentData = "data"
	// ContentKeys is a key file: a report's deletes and truncates of a keyed table. No snapshot names it.
	ContentKeys = "keys"
	// ContentPositionDeletes is a position delete file, or a deletion vector in a Puffin file. Rows counts its
	// positions.
	ContentPositionDeletes = "position_deletes"
	// ContentRemoved names a data file of the table or of a report, none of whose rows is left. Only Path is set.
	ContentRemoved = "removed"
)

// File describes one file well enough to add it to a table without opening it.
type File struct {
	Path string `json:"path"`
	// Content is one of the Content constants.
	Content  string `json:"content"`
	SchemaID int    `json:"schema_id"`
	SpecID   int    `json:"spec_id"`
	// Partition holds one value per field of the spec, in its order and in Iceberg's
	// binary single-value form. A nil value is NULL; an empty one is the empty string or binary.
	Partition    [][]byte      `json:"partition,omitempty"`
	Rows         int64         `json:"rows"`
	Bytes        int64         `json:"bytes"`
	SplitOffsets []int64       `json:"split_offsets,omitempty"`
	Columns      []ColumnStats `json:"columns,omitempty"`
	// ReferencedDataFile is the one data file that position deletes apply to. It is empty if they may apply to several.
	ReferencedDataFile string `json:"referenced_data_file,omitempty"`
	// ContentOffset and ContentBytes locate a deletion vector in its file. ContentBytes is 0 for any other file.
	ContentOffset int64 `json:"content_offset,omitempty"`
	ContentBytes  int64 `json:"content_bytes,omitempty"`
}

// ColumnStats holds Iceberg's metrics for one leaf column of a [File]. What is nil is unknown.
type ColumnStats struct {
	FieldID int    `json:"id"`
	Bytes   int64  `json:"bytes"`
	Values  *int64 `json:"values,omitempty"`
	Nulls   *int64 `json:"nulls,omitempty"`
	NaNs    *int64 `json:"nans,omitempty"`
	// Lower and Upper are in Iceberg's binary single-value form. An empty bound is a bound.
	Lower []byte `json:"lower,omitzero"`
	Upper []byte `json:"upper,omitzero"`
}

func (*Report) eventType() string   { return "report" }
func (*FileList) eventType() string { return "file_list" }
