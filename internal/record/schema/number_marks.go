package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// A column's comment has a mark for each Protobuf field that fills it. The comment is a part of the schema, so a column
// and its mark come in one commit, and the catalog lets only one worker assign a number to a column. Tables store these
// marks, so their format may never change.
const numberMark = "[icefence protobuf v1 %s=%d]"

var numberMarks = regexp.MustCompile(`\[icefence protobuf v1 ([\w.]+)=(\d{1,9})\]`)

// maxMarks bounds the marks in one comment. Fields of any further messages are matched to that column by name.
const maxMarks = 16

// numberedTable has the marks from all of a table's schemas, so a mark survives an edited comment or a dropped column.
type numberedTable struct {
	schemas []*iceberg.Schema
	frozen  bool
	// marks is keyed by a column's id, and pairs by the id of the enclosing struct.
	marks map[int][]Number
	pairs map[int][]pair
}

func (t *numberedTable) load() {
	if t.marks != nil {
		return
	}
	t.marks, t.pairs = map[int][]Number{}, map[int][]pair{}
	latest := map[int][2]string{}
	for _, schema := range t.schemas {
		t.read(0, schema.Fields(), latest)
	}
}

// read collects the marks of fields. It skips a field whose name and comment have not changed since it was last read.
func (t *numberedTable) read(parent int, fields []iceberg.NestedField, latest map[int][2]string) {
	for _, field := range fields {
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			t.read(field.ID, nested.Fields(), latest)
		}
		if latest[field.ID] == [2]string{field.Name, field.Doc} {
			continue
		}
		latest[field.ID] = [2]string{field.Name, field.Doc}
		for _, mark := range numberMarks.FindAllStringSubmatch(field.Doc, -1) {
			digits, _ := strconv.Atoi(mark[2])
			if number := (Number{mark[1], digits}); !slices.Contains(t.marks[field.ID], number) {
				t.marks[field.ID] = append(t.marks[field.ID], number)
			}
		}
		for _, number := range t.marks[field.ID] {
			t.pairs[parent] = append(t.pairs[parent], pair{number, field.Name})
		}
	}
}

// lacks reports whether a column needs a number's mark and has room for it. A mark that could not be parsed again is
// never written.
func (t *numberedTable) lacks(id int, number Number) bool {
	if marks := t.marks[id]; len(marks) >= maxMarks || slices.Contains(marks, number) {
		return false
	}
	mark := fmt.Sprintf(numberMark, number.Message, number.Field)
	return len(number.Message) <= column.MaxNameBytes && numberMarks.FindString(mark) == mark
}

// Mark adds to grown, a schema that has grown from the table's, the marks for the names that have been assigned.
func (n *Numbering) Mark(grown *iceberg.Schema) *iceberg.Schema {
	if n == nil || n.table.marks == nil {
		return grown
	}
	return iceberg.NewSchemaWithIdentifiers(grown.ID, grown.IdentifierFieldIDs, n.markFields(grown.Fields())...)
}

func (n *Numbering) markFields(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		field, name := &fields[i], column.Fold(fields[i].Name)
		if inner := n.inner[name]; inner != nil {
			field.Type = inner.markType(field.Type)
		}
		field.Doc = n.aliasing.marked(name, field.Doc)
		room := maxMarks - len(n.table.marks[field.ID])
		for _, number := range n.given[name] {
			if room > 0 && n.table.lacks(field.ID, number) {
				field.Doc = strings.TrimPrefix(field.Doc+" "+fmt.Sprintf(numberMark, number.Message, number.Field), " ")
				room--
			}
		}
	}
	return fields
}

func (n *Numbering) markType(typ iceberg.Type) iceberg.Type {
	switch typ := typ.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: n.markFields(typ.FieldList)}
	case *iceberg.ListType:
		marked := *typ
		marked.Element = n.markType(typ.Element)
		return &marked
	case *iceberg.MapType:
		marked := *typ
		marked.ValueType = n.markType(typ.ValueType)
		return &marked
	}
	return typ
}
