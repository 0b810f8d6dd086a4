package tablefmt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
)

const (
	// ColumnsProperty is the table property that stores [Columns].
	// It changes only together with the schema, in a commit that asserts the schema's id.
	ColumnsProperty = "icefence.columns"
	// CreatedByProperty names the group that created the table. icefence maintains such a table by default.
	CreatedByProperty = "icefence.created-by"
	// RescuedColumn names the map of the values that fit no column, unless the table had a column of that name.
	RescuedColumn = "_rescued"

	columnsVersion = 1
	// maxFieldID is far above the ids of any real table.
	maxFieldID = 1 << 24
	rescuedDoc = "The values that fit no column, as JSON text by their path"
)

// Columns is what a table records about its fields.
type Columns struct {
	// Unrecorded is the last field id that icefence may have assigned before it recorded sources.
	Unrecorded int
	// Sources says, by field id, who chose each type. A field above Unrecorded that it lacks is a user's.
	Sources map[int]control.TypeSource
	// Rescued is the field id of the map of rescued values, or 0.
	Rescued int
	// Replaces maps the id of each field that a retype made to the id of the field whose place it took.
	Replaces map[int]int
	// Reserved is like Replaces for the retypes that have begun and not finished. No current schema has those fields.
	Reserved map[int]int
	// Conversions has, for the keys of Replaces, what it takes to convert a file that was written before the retype.
	Conversions map[int]Conversion
	// Arrivals counts, by the id of a struct, the records that have each brought it a new key. No entry stands for 1.
	Arrivals map[int]int
}

// Conversion says how a retype made a field's values.
type Conversion struct {
	// SchemaID names a schema that has the replaced field as it last was.
	SchemaID int `json:"schema_id"`
	// Unit is as in [control.TypeChange].
	Unit string `json:"unit,omitempty"`
}

type storedColumns struct {
	Version    int      `json:"version"`
	Requires   []string `json:"requires,omitempty"`
	Unrecorded int      `json:"unrecorded,omitempty"`
	// Sources holds ranges of ids, each with its first and its last.
	Sources     map[control.TypeSource][][2]int `json:"sources,omitempty"`
	Rescued     int                             `json:"rescued,omitempty"`
	Replaces    map[int]int                     `json:"replaces,omitempty"`
	Reserved    map[int]int                     `json:"reserved,omitempty"`
	Conversions map[int]Conversion              `json:"conversions,omitempty"`
	Arrivals    map[int]int                     `json:"arrivals,omitempty"`
}

// ColumnsOf reads a table's record. Its maps are the caller's, and are never nil.
func ColumnsOf(properties map[string]string, lastFieldID int) (Columns, error) {
	columns := Columns{
		Sources: map[int]control.TypeSource{}, Replaces: map[int]int{}, Conversions: map[int]Conversion{},
		Reserved: map[int]int{}, Arrivals: map[int]int{},
	}
	text, recorded := properties[ColumnsProperty]
	if !recorded {
		if properties[CreatedByProperty] != "" {
			columns.Unrecorded = lastFieldID
		}
		return columns, nil
	}
	var stored storedColumns
	switch err := json.Unmarshal([]byte(text), &stored); {
	case len(stored.Requires) > 0:
		return Columns{}, fmt.Errorf("its property %s was written by a newer icefence and requires %.200q; "+
			"upgrade this process", ColumnsProperty, stored.Requires)
	case err != nil || stored.Version < 1:
		return Columns{}, fmt.Errorf("its property %s is damaged (%.80q); restore it from an earlier metadata file",
			ColumnsProperty, text)
	}
	columns.Unrecorded, columns.Rescued = stored.Unrecorded, stored.Rescued
	maps.Copy(columns.Replaces, stored.Replaces)
	maps.Copy(columns.Reserved, stored.Reserved)
	maps.Copy(columns.Arrivals, stored.Arrivals)
	maps.Copy(columns.Conversions, stored.Conversions)
	for source, ranges := range stored.Sources {
		for _, ids := range ranges {
			for id := max(ids[0], 1); id <= min(ids[1], lastFieldID, maxFieldID); id++ {
				columns.Sources[id] = source
			}
		}
	}
	return columns, nil
}

// Encode returns the value of [ColumnsProperty].
func (c Columns) Encode() string {
	stored := storedColumns{
		Version: columnsVersion, Unrecorded: c.Unrecorded, Rescued: c.Rescued, Replaces: c.Replaces,
		Reserved: c.Reserved, Conversions: c.Conversions, Arrivals: c.Arrivals,
		Sources: map[control.TypeSource][][2]int{},
	}
	for _, id := range slices.Sorted(maps.Keys(c.Sources)) {
		ranges := stored.Sources[c.Sources[id]]
		if last := len(ranges) - 1; last >= 0 && ranges[last][1] == id-1 {
			ranges[last][1] = id
		} else {
			stored.Sources[c.Sources[id]] = append(ranges, [2]int{id, id})
		}
	}
	text, _ := json.Marshal(stored) //nolint:errchkjson // It holds only plain data.
	return string(text)
}

// Source says who chose a field's type. unrecorded is the answer for a field from before sources were recorded, which
// only a pipeline's settings can give.
func (c Columns) Source(fieldID int, unrecorded control.TypeSource) control.TypeSource {
	if source, recorded := c.Sources[fieldID]; recorded {
		return source
	}
	if fieldID <= c.Unrecorded {
		return unrecorded
	}
	return control.Stated
}

// Predecessors returns the fields whose place a field has taken, the latest first.
func (c Columns) Predecessors(fieldID int) (ids []int) {
	for id := c.Replaces[fieldID]; id != 0 && len(ids) < len(c.Replaces); id = c.Replaces[id] {
		ids = append(ids, id)
	}
	return ids
}

// Successor returns the last field to have taken a field's place, or else the field itself.
func (c Columns) Successor(fieldID int) int {
	last, steps := fieldID, 0
	for id := range c.Replaces {
		if at := slices.Index(c.Predecessors(id), fieldID); at >= steps {
			last, steps = id, at+1
		}
	}
	return last
}

// RescuedField returns a map of rescued values whose ids follow lastFieldID.
func RescuedField(name string, lastFieldID int) iceberg.NestedField {
	return iceberg.NestedField{
		ID: lastFieldID + 1, Name: name, Doc: rescuedDoc,
		Type: &iceberg.MapType{
			KeyID: lastFieldID + 2, KeyType: iceberg.StringType{}, ValueID: lastFieldID + 3,
			ValueType: iceberg.StringType{},
		},
	}
}

// FindRescued returns a schema's map of rescued values: the recorded field or one that it replaced, or else a map of
// strings that has the usual name or comment.
func (c Columns) FindRescued(schema *iceberg.Schema) (iceberg.NestedField, bool) {
	fields := schema.Fields()
	for _, id := range append([]int{c.Rescued}, c.Predecessors(c.Rescued)...) {
		if i := slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.ID == id }); i >= 0 {
			return fields[i], true
		}
	}
	for _, field := range fields {
		entries, isMap := field.Type.(*iceberg.MapType)
		if (field.Name == RescuedColumn || field.Doc == rescuedDoc) && isMap && !field.Required &&
			entries.KeyType.Equals(iceberg.StringType{}) && entries.ValueType.Equals(iceberg.StringType{}) {
			return field, true
		}
	}
	return iceberg.NestedField{}, false
}

// With returns the record with the sources, the arrivals and the map of rescued values that a schema change adds.
func (c Columns) With(added Columns) Columns {
	sources := make(map[int]control.TypeSource, len(c.Sources)+len(added.Sources))
	maps.Copy(sources, c.Sources)
	maps.Copy(sources, added.Sources)
	c.Sources, c.Rescued = sources, cmp.Or(added.Rescued, c.Rescued)
	arrivals := map[int]int{}
	maps.Copy(arrivals, c.Arrivals)
	maps.Copy(arrivals, added.Arrivals)
	maps.DeleteFunc(arrivals, func(_, count int) bool { return count <= 1 })
	c.Arrivals = arrivals
	return c
}

// AddTo returns a copy of a table's properties whose record also holds c, which may be nil. lastFieldID is the table's
// before the schema change that c describes.
func (c *Columns) AddTo(properties map[string]string, lastFieldID int) (map[string]string, error) {
	if c == nil {
		return properties, nil
	}
	recorded, err := ColumnsOf(properties, lastFieldID)
	with := map[string]string{}
	maps.Copy(with, properties)
	with[ColumnsProperty] = recorded.With(*c).Encode()
	return with, err
}

// WithRescued returns schema with a new map of rescued values, which it records. The map's ids follow lastFieldID.
func (c *Columns) WithRescued(schema *iceberg.Schema, lastFieldID int) *iceberg.Schema {
	name := RescuedColumn
	for n := 2; ; n++ {
		if _, taken := schema.FindFieldByNameCaseInsensitive(name); !taken {
			break
		}
		name = fmt.Sprintf("%s_%d", RescuedColumn, n)
	}
	field := RescuedField(name, lastFieldID)
	c.Rescued = field.ID
	return iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, append(schema.Fields(), field)...)
}

// Renumbered returns the record of a new table whose fields got other ids.
func (c Columns) Renumbered(ids map[int]int) Columns {
	renumbered := Columns{Sources: map[int]control.TypeSource{}, Rescued: ids[c.Rescued], Arrivals: map[int]int{}}
	for was, now := range ids {
		if source, recorded := c.Sources[was]; recorded {
			renumbered.Sources[now] = source
		}
		if c.Arrivals[was] > 1 {
			renumbered.Arrivals[now] = c.Arrivals[was]
		}
	}
	return renumbered
}

// MatchIDs maps the ids of one schema's fields to those of the fields with the same full names in another. same says
// that the two have the same names.
func MatchIDs(from, to *iceberg.Schema) (ids map[int]int, same bool) {
	ids = map[int]int{}
	MatchFields(from.Fields(), to.Fields(), ids)
	return ids, len(ids) == len(from.FieldIDs()) && len(ids) == len(to.FieldIDs())
}

// MatchFields is [MatchIDs] for the fields of two nested types. It adds to ids.
func MatchFields(from, to []iceberg.NestedField, ids map[int]int) {
	named := make(map[string]iceberg.NestedField, len(to))
	for _, field := range to {
		named[field.Name] = field
	}
	for _, was := range from {
		now, found := named[was.Name]
		if !found {
			continue
		}
		ids[was.ID] = now.ID
		inner, nested := was.Type.(iceberg.NestedType)
		if other, stillNested := now.Type.(iceberg.NestedType); nested && stillNested {
			MatchFields(inner.Fields(), other.Fields(), ids)
		}
	}
}
