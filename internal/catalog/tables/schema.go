package tables

import (
	"encoding/json"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// SameSchema returns the requirements that nobody has changed the table's schemas since meta.
func SameSchema(meta table.Metadata) []table.Requirement {
	return []table.Requirement{
		table.AssertCurrentSchemaID(meta.CurrentSchema().ID),
		// The schema id alone does not show a column that was added and then dropped, and that column's id must not be
		// used again.
		table.AssertLastAssignedFieldID(meta.LastColumnID()),
	}
}

// AddSchema returns the update that adds a schema which the table does not have, and the id that catalogs give it.
func AddSchema(meta table.Metadata, schema *iceberg.Schema) (id int, _ table.Update) {
	for _, known := range meta.Schemas() {
		id = max(id, known.ID+1)
	}
	// A copy, since the library writes to the schema that it is given.
	schema = iceberg.NewSchemaWithIdentifiers(id, schema.IdentifierFieldIDs, schema.Fields()...)
	return id, table.NewAddSchemaUpdate(schema)
}

// SetSchema returns the updates that make a schema the current one, and the id that it then has.
func SetSchema(meta table.Metadata, schema *iceberg.Schema) (id int, updates []table.Update, _ error) {
	// Java adds no schema that the table has already, and then refuses to make the "last added" one current.
	if i := slices.IndexFunc(meta.Schemas(), schema.Equals); i >= 0 {
		id = meta.Schemas()[i].ID
		updates = []table.Update{table.NewSetCurrentSchemaUpdate(id)}
	} else {
		const lastAdded = -1
		var add table.Update
		id, add = AddSchema(meta, schema)
		updates = []table.Update{add, table.NewSetCurrentSchemaUpdate(lastAdded)}
	}
	if mapping := meta.NameMapping(); mapping != nil {
		text, err := json.Marshal(mergeMapping(mapping, schema.NameMapping()))
		if err != nil {
			return 0, nil, err
		}
		updates = append(updates,
			table.NewSetPropertiesUpdate(iceberg.Properties{table.DefaultNameMappingKey: string(text)}))
	}
	return id, updates, nil
}
