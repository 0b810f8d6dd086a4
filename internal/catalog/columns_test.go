package catalog

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/tablefmt"
)

// sourcesByName returns what another engine finds in the table's record of its columns.
func (l *lake) sourcesByName() map[string]string {
	theirs := l.theirs()
	recorded := get(tablefmt.ColumnsOf(theirs.Properties(), theirs.Metadata().LastColumnID()))
	named := map[string]string{}
	for _, id := range theirs.Schema().FieldIDs() {
		name, _ := theirs.Schema().FindColumnName(id)
		if source := recorded.Source(id, "unrecorded"); id == recorded.Rescued {
			named[name] = "rescued"
		} else if source != control.Stated {
			named[name] = string(source)
		}
	}
	return named
}

// The REST server of these tests numbers fields unlike Java, so its tables have their record mended.
func TestSourcesFollowTheFieldsThatACatalogRenumbers(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		columns := &tablefmt.Columns{Sources: map[int]control.TypeSource{
			30: control.Guessed, 31: control.Stated, 32: control.Declared, 20: control.Guessed,
		}}
		schema := columns.WithRescued(iceberg.NewSchema(0,
			iceberg.NestedField{ID: 30, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
				{ID: 31, Name: "hinted", Type: types.String}, {ID: 32, Name: "declared", Type: types.String},
			}}},
			iceberg.NestedField{ID: 20, Name: "n", Type: types.Int64}), 40)
		l.table = get(l.Tables().Create(l.Context(), tableName, dest.Definition{Schema: schema, Columns: columns}))
		want := map[string]string{"s": "guessed", "s.declared": "declared", "n": "guessed", "_rescued": "rescued"}
		expect(l, "sources", l.sourcesByName(), want)
		expect(l, "the description", l.table.Properties[tablefmt.ColumnsProperty],
			l.theirs().Properties()[tablefmt.ColumnsProperty])

		l.addColumn("theirs")
		added := &tablefmt.Columns{Sources: map[int]control.TypeSource{l.table.LastFieldID + 1: control.Guessed}}
		get(l.Tables().Evolve(l.Context(), l.table, withColumn(l.table, "ours"), added))
		want["ours"] = "guessed"
		expect(l, "sources after two changes", l.sourcesByName(), want)
	})
}

func TestAReleasedTablesColumnsStayUnrecorded(t *testing.T) {
	l := newLake(t, false)
	l.createWith(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "old", Type: types.Int64}),
		*iceberg.UnpartitionedSpec)
	added := &tablefmt.Columns{Sources: map[int]control.TypeSource{2: control.Declared}}
	l.table = get(l.Tables().Evolve(l.Context(), l.table, withColumn(l.table, "ours"), added))
	l.addColumn("theirs")
	expect(l, "sources", l.sourcesByName(), map[string]string{"old": "unrecorded", "ours": "declared"})
}
