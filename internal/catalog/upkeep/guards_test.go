package upkeep

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

func TestAFileThatIsLiveTwiceIsNotMerged(t *testing.T) {
	s := fileIndex{manifests: map[string][]dataFile{
		"one": {{path: "s3://b/twice"}, {path: "s3://b/once"}},
		"two": {{path: "s3a://b/twice"}},
	}}
	if got := s.inventory().files; len(got) != 1 || got[0].path != "s3://b/once" {
		t.Errorf("mergeable: %+v", got)
	}
}

func TestAnotherSpellingClearsACandidate(t *testing.T) {
	s := candidates{}
	s.add("file:///t/data/a.parquet")
	s.clear("file:/t/data/a.parquet")
	if len(s.locations()) > 0 {
		t.Errorf("left: %q", s.locations())
	}
}

func TestOnlyWhatLiesInTheTableIsDeleted(t *testing.T) {
	for location, want := range map[string]bool{
		"s3://b/t/data/a": true, "file:/lake/t/a": true, "/lake/t/a": true,
		"s3://b/t2/a": false, "s3://b/t/../u/a": false, "s3://b/t/": false, "": false,
	} {
		if got := liesUnder([]string{"s3://b/t/", "file:///lake/t"}, location); got != want {
			t.Errorf("%q lies in the table: %t", location, got)
		}
	}
}

func TestATableThatItsCatalogLooksAfterIsLeftToIt(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	for location, managed := range map[string]bool{
		"s3://1a2b--table-s3": true, "s3://b/__unitystorage/tables/1": true, "s3://b/t--table-s3": false,
	} {
		meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location,
			iceberg.Properties{tablefmt.CreatedByProperty: "sink"})
		if err != nil {
			t.Fatal(err)
		}
		auto := policyOf(spec.Upkeep{Enabled: spec.UpkeepAuto}, meta)
		asked := policyOf(spec.Upkeep{Enabled: spec.UpkeepOn}, meta)
		if auto.Enabled == managed || !asked.Enabled {
			t.Errorf("%s: by default %t, when asked %t", location, auto.Enabled, asked.Enabled)
		}
	}
}
