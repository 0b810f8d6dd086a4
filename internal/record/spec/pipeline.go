package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/internal/auth"
)

// Pipeline is some topics and one destination.
type Pipeline struct {
	Name   string
	Topics []string
	// TopicRegex matches whole names, or is nil.
	TopicRegex   *regexp.Regexp
	TopicExclude []string
	Start        Start
	Connector    Connector

	// Format and KeyFormat are among the Format constants.
	Format, KeyFormat string
	SchemaRegistry    SchemaRegistry
	Schema            SchemaFile
	// Tombstones is one of the Tombstones constants.
	Tombstones string
	// Unwrap is [UnwrapDebezium] or empty.
	Unwrap string
	// Key holds the paths of the key's columns, and Order is the path of the column that decides between a key's
	// records. Mirror is [MirrorDebezium] or empty; with no Key, it takes the key from each record's key. These and the
	// next two are hashed only if set.
	Key    []string `json:",omitempty"`
	Order  string   `json:",omitempty"`
	Mirror string   `json:",omitempty"`
	// DeletesTable is the name of a keyed table's deletes table, or a template for it.
	// It is empty for the default, until [Pipeline.For] makes it a name.
	DeletesTable string `json:",omitempty"`
	// NullUnavailable stores NULL for a value that an update left out and that no earlier row has, instead of stopping.
	NullUnavailable bool `json:",omitempty"`
	// DebeziumDecimals is one of the Decimals constants. It is hashed only if set.
	DebeziumDecimals string `json:",omitempty"`
	// When and DropIf are CEL expressions that have been checked, or empty.
	When, DropIf string
	Columns      Columns

	// Table is a name or a template. [Pipeline.For] makes it a name.
	Table string
	// Branch is empty if the settings do not say.
	Branch      string
	Create      bool
	PartitionBy []PartitionField
	// Properties are set on a table when it is created.
	Properties map[string]string
	Upkeep     Upkeep
	// Vendor is derived from the catalog's settings, and is not hashed.
	Vendor Vendor `json:"-"`
	// Archive takes the place of Table.
	Archive     Archive
	DeadLetters DeadLetters
	// WholeDeadLetters keeps in dead letters the fields that Columns leaves out. It is hashed only if set.
	WholeDeadLetters bool `json:",omitempty"`
	Limits           Limits
	// StaleAfter is how long a record may wait for its commit in a healthy group.
	StaleAfter time.Duration
	// Overrides holds the whole settings of the tables that have their own, by name.
	Overrides map[string]Pipeline
	// FromTemplate is derived, and is not hashed. It says that [Pipeline.For] has filled in a keyed table's name.
	FromTemplate bool `json:"-"`
}

// For returns the settings of one of the pipeline's tables.
func (p Pipeline) For(table string) Pipeline {
	if own, ok := p.Overrides[table]; ok {
		p = own
	}
	if p.Keyed() && table != p.Table {
		p.FromTemplate = p.FromTemplate || p.IsTemplate()
		p.DeletesTable, _ = refill(table, p.Table, p.DeletesTemplate())
	}
	p.Table, p.Overrides = table, nil
	if p.Keyed() {
		p.DeletesTable = p.DeletesTemplate()
	}
	return p
}

// WithOverrides lists the pipeline's own settings, followed by the settings of each table that overrides them.
func (p Pipeline) WithOverrides() []Pipeline {
	all := []Pipeline{p}
	for _, table := range slices.Sorted(maps.Keys(p.Overrides)) {
		all = append(all, p.For(table))
	}
	return all
}

// The values of [Pipeline.Format] and [Pipeline.KeyFormat].
const (
	FormatJSON        = "json"
	FormatConnectJSON = "connect-json"
	FormatJSONSchema  = "json-schema"
	FormatAvro        = "avro"
	FormatProtobuf    = "protobuf"
	FormatRaw         = "raw"
)

// The values of [Pipeline.Tombstones].
const (
	TombstonesSkip = "skip"
	TombstonesKeep = "keep"
	TombstonesStop = "stop"
	// TombstonesDelete is for keyed tables, and is their default.
	TombstonesDelete = "delete"
)

// UnwrapDebezium is a value of [Pipeline.Unwrap], and MirrorDebezium is a value of [Pipeline.Mirror].
const (
	UnwrapDebezium = "debezium"
	MirrorDebezium = "debezium"
)

// The values of [Pipeline.DebeziumDecimals], which are those of Debezium's decimal.handling.mode.
const (
	DecimalsPrecise = "precise"
	DecimalsString  = "string"
	DecimalsDouble  = "double"
)

// MainBranch is the branch that a table's readers see unless they name another.
const MainBranch = "main"

// SchemaRegistry locates a Confluent-compatible schema registry. With no URL there is none.
type SchemaRegistry struct {
	URL  string
	TLS  auth.TLS
	Auth auth.Credentials
}

// SchemaFile gives the schema of values that do not name a schema in a registry.
type SchemaFile struct {
	// File is an absolute path, or empty.
	File string
	// Message is a Protobuf message's full name, or empty.
	Message string
}

// Start is where a group's first start reads from. The zero Start is the earliest offset.
type Start struct {
	Latest bool
	Time   time.Time
}

// PartitionField is one term of partition-by, such as bucket(16,user_id).
type PartitionField struct {
	// Transform is spelled as in Iceberg's metadata: "identity", "day", "bucket[16]".
	Transform string
	// Column is a path with dots between its parts.
	Column string
}

// String spells the term as partition-by does.
func (f PartitionField) String() string {
	switch transform, width, sized := strings.Cut(strings.TrimSuffix(f.Transform, "]"), "["); {
	case transform == "identity":
		return f.Column
	case sized:
		return fmt.Sprintf("%s(%s,%s)", transform, width, f.Column)
	default:
		return fmt.Sprintf("%s(%s)", transform, f.Column)
	}
}

// Limits bounds what records can do to a worker and a table.
type Limits struct {
	RecordSize int64
	Depth      int
	Columns    int
	// Tables is how many tables the contents of records may create through one pipeline.
	Tables int
	// Backlog is how many bytes of a topic may be written but uncommitted before it pauses.
	Backlog int64
}
