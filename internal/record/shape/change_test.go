package shape

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

// keyedTable is the settings and the schema with which a test reads records in JSON.
type keyedTable struct {
	spec.Pipeline
	// columns and former are struct types. If columns is set, its first field is the identifier field.
	columns, former string
	frozen, rawKeys bool
}

// mirror leaves out the change column's fields that most tests need not see.
func mirror(key ...string) keyedTable {
	columns := spec.Columns{Exclude: []string{"_cdc.ts", "_cdc.log_position"}}
	return keyedTable{Pipeline: spec.Pipeline{Mirror: spec.MirrorDebezium, Key: key, Columns: columns}}
}

func (k keyedTable) with(columns spec.Columns) keyedTable {
	columns.Exclude = append(columns.Exclude, k.Columns.Exclude...)
	k.Columns = columns
	return k
}

func (k keyedTable) having(columns string) keyedTable {
	k.columns = columns
	return k
}

func schemaOf(t testing.TB, columns string) *iceberg.Schema {
	t.Helper()
	if columns == "" {
		return iceberg.NewSchema(0, tablefmt.OriginField(1))
	}
	typ, err := typename.Parse("struct<" + columns + ">")
	if err != nil {
		t.Fatal(err)
	}
	fresh, err := iceberg.AssignFreshSchemaIDs(iceberg.NewSchema(0, typ.(*iceberg.StructType).FieldList...), nil)
	if err != nil {
		t.Fatal(err)
	}
	return iceberg.NewSchemaWithIdentifiers(0, []int{1}, fresh.Fields()...)
}

// reader returns a function that reads one record. An empty key or value is none.
func (k keyedTable) reader(t testing.TB) func(key, value string) (Change, *column.RecordError) {
	table := schema.Table{Schema: schemaOf(t, k.columns)}
	if k.former != "" {
		table.Former = append(table.Former, schemaOf(t, k.former))
	}
	base, err := schema.NewBase(table, schema.Rules{MaxColumns: 100})
	if err != nil {
		t.Fatal(err)
	}
	plan := NewPlan(base, decode.Options{Depth: 20, Cells: 1000, Reserved: tablefmt.OriginColumn, Frozen: k.frozen})
	decoder, tree := &json.Decoder{}, decode.NewTree(20, 1<<20)
	rules := NewRules(k.Pipeline, decoder)
	rules.NoteTable(table.Schema, table.Former, k.frozen)
	return func(key, value string) (Change, *column.RecordError) {
		tree.Reset()
		record := Record{Topic: []byte("shop")}
		for text, root := range map[*string]**decode.Value{&key: &record.Key, &value: &record.Value} {
			if *text == "" {
				continue
			}
			*root = tree.New()
			if text == &key && k.rawKeys {
				record.Key.SetBytes(decode.Bytes, []byte(key))
				record.Key.Type = iceberg.BinaryType{}
			} else if _, recordErr := decoder.Decode(tree, *root, []byte(*text), nil); recordErr != nil {
				return Change{}, recordErr
			}
		}
		return rules.Change(tree, &record, plan)
	}
}

func describe(change Change, recordErr *column.RecordError) string {
	if recordErr != nil {
		return "error: " + recordErr.Message
	}
	var parts []string
	if change.Deleted != nil {
		parts = append(parts, "delete "+string(change.Deleted.AppendJSON(nil)))
	}
	if change.Row != nil {
		parts = append(parts, "row "+string(change.Row.AppendJSON(nil)))
	}
	if change.Key != nil {
		parts = append(parts, fmt.Sprint("by ", change.Key))
	}
	if change.Truncates {
		parts = append(parts, "truncate")
	}
	if change.IsMarker() {
		parts = append(parts, "drop")
	}
	return strings.Join(parts, " ")
}

// reading is a record and what it does. A want that starts with "error: " need only have the rest somewhere.
type reading struct{ name, key, value, want string }

func (k keyedTable) expect(t *testing.T, readings ...reading) {
	t.Helper()
	read := k.reader(t)
	for _, one := range readings {
		got := describe(read(one.key, one.value))
		part, isError := strings.CutPrefix(one.want, "error: ")
		if got != one.want && (!isError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
			t.Errorf("%s:\n got %s\nwant %s", one.name, got, one.want)
		}
	}
}

func keyedBy(key ...string) keyedTable { return keyedTable{Pipeline: spec.Pipeline{Key: key}} }

func TestATombstoneDeletesByItsKey(t *testing.T) {
	keyedBy("id").expect(t,
		reading{"a row", `1`, `{"id":1,"op":"d","__deleted":true}`, `row {"id":1,"op":"d","__deleted":true}`},
		reading{"fields", `{"id":1,"other":2}`, "", `delete {"id":1}`},
		reading{"a primitive", `7`, "", `delete {"id":7}`},
		reading{"in a payload", `{"schema":{},"payload":{"id":1}}`, "", `delete {"id":1}`},
		reading{"no key", "", "", "error: has no key"},
		reading{"a null", `{"id":null}`, "", `error: no value for the key column "id"`},
	)
	keyedBy("user.id", "region").with(spec.Columns{Rename: map[string]string{"r": "region"}}).expect(t,
		reading{"renamed and nested", `{"r":"eu","user":{"id":1,"x":2}}`, "", `delete {"user":{"id":1},"region":"eu"}`},
		reading{"too few", `7`, "", "error: set key-format"},
	)
	keyedBy("id", "from").with(spec.Columns{Copy: map[string]string{"topic": "from", "key.user": "id"}}).expect(t,
		reading{"copied", `{"id":9,"user":1}`, "", `delete {"id":1,"from":"shop"}`})
	raw := keyedBy("id")
	raw.rawKeys = true
	raw.expect(t,
		reading{"text", `a b`, "", `delete {"id":"a b"}`},
		reading{"JSON with the column", `{"id":1}`, "", `delete {"id":1}`},
		reading{"other JSON", `{"a":1}`, "", `delete {"id":"{\"a\":1}"}`},
	)
}
