package backend

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
)

func TestAGlueUpdateKeepsWhatOthersWrote(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var before glueTable
	check(json.Unmarshal([]byte(`{"Name": "t", "Description": "theirs", "VersionId": "7", "CreateTime": 1,
		"Parameters": {"table_type": "iceberg", "metadata_location": "old", "team": "web"},
		"StorageDescriptor": {"AdditionalLocations": ["s3://more"], "Columns": [
			{"Name": "was", "Type": "int", "Comment": "by hand", "Parameters": {"iceberg.field.id": "1", "pii": "no"}},
			{"Name": "dropped", "Type": "int", "Parameters": {"iceberg.field.id": "9"}},
			{"Name": "prices", "Type": "int", "Parameters": {"iceberg.field.id": "8", "pii": "yes"}}]}}`), &before))
	meta, err := table.NewMetadata(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Required: true},
		iceberg.NestedField{
			ID: 2, Name: "prices", Doc: "a\n" + strings.Repeat("é", 200),
			Type: &iceberg.ListType{ElementID: 3, Element: iceberg.DecimalTypeOf(9, 2)},
		},
	), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "s3://b/t",
		iceberg.Properties{"icefence.columns": `{"version":1,"replaces":{"2":8}}`})
	check(err)
	sent, err := json.Marshal(before.pointingAt(Table{Metadata: meta, Location: "new"}))
	check(err)

	var got, want any
	check(json.Unmarshal(sent, &got))
	check(json.Unmarshal([]byte(`{"Name": "t", "Description": "theirs", "TableType": "EXTERNAL_TABLE",
		"Parameters": {"table_type": "iceberg", "metadata_location": "new",
			"previous_metadata_location": "old", "team": "web"},
		"StorageDescriptor": {"AdditionalLocations": ["s3://more"], "Location": "s3://b/t", "Columns": [
			{"Name": "id", "Type": "bigint", "Comment": "by hand",
				"Parameters": {"iceberg.field.id": "1", "iceberg.field.optional": "false",
					"iceberg.field.current": "true", "pii": "no"}},
			{"Name": "prices", "Type": "array<decimal(9,2)>", "Comment": "a `+strings.Repeat("é", 126)+`",
				"Parameters": {"iceberg.field.id": "2", "iceberg.field.optional": "true",
					"iceberg.field.current": "true", "pii": "yes"}}]}}`), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
