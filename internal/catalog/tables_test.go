package catalog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

func withColumn(base dest.Table, name string) *iceberg.Schema {
	return iceberg.NewSchema(0,
		append(base.Schema.Fields(), iceberg.NestedField{ID: base.LastFieldID + 1, Name: name, Type: types.String})...)
}

func (l *lake) addColumn(name string) {
	l.table = get(l.Tables().Evolve(l.Context(), l.table, withColumn(l.table, name), nil))
}

func TestCreateSetsDefaultsThatTheUserCanOverride(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		if _, err := l.Tables().Describe(l.Context(), tableName); !errors.Is(err, ledger.ErrNoTable) {
			l.Errorf("Describe = %v", err)
		}
		l.create(table.ManifestMergeEnabledKey, "false", "owner", "ann")
		expect(l, "format version", l.theirs().Metadata().Version(), 2)
		expect(l, "properties", l.theirs().Properties(), iceberg.Properties{
			table.ManifestMergeEnabledKey: "false", table.MetadataDeleteAfterCommitEnabledKey: "true",
			"icefence.created-by": testGroup, "owner": "ann",
		})
		for _, name := range []string{"events", "db..x", "db.a/b"} {
			_, err := l.Tables().Create(l.Context(), name, dest.Definition{Schema: eventSchema(nil)})
			expectError(l, err, name, "namespace.name")
		}
	})
}

func TestRacingCreatorsGetOneTable(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		const nested = "a.b.c.events"
		uuids := make([]string, 6)
		var racers sync.WaitGroup
		for i := range uuids {
			racers.Go(func() {
				created, err := l.Tables().Create(l.Context(), nested, dest.Definition{Schema: eventSchema(nil)})
				if err != nil {
					l.Error(err)
				}
				uuids[i] = created.UUID
			})
		}
		racers.Wait()
		winner := get(l.other.LoadTable(l.Context(), []string{"a", "b", "c", "events"})).Metadata().TableUUID().String()
		for _, uuid := range uuids {
			expect(l, "UUID", uuid, winner)
		}
		l.create()
		expect(l, "tables", get(l.TableNames(l.Context())), []string{nested, tableName})
	})
}

func TestRacingSchemaChangesHaveOneWinner(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.create()
		names := []string{"a", "b", "c", "d"}
		won := make(chan string, len(names))
		var racers sync.WaitGroup
		for _, name := range names {
			racers.Go(func() {
				if _, err := l.Tables().Evolve(l.Context(), l.table, withColumn(l.table, name), nil); err == nil {
					won <- name
				} else if !errors.Is(err, dest.ErrSchemaChanged) {
					l.Error(err)
				}
			})
		}
		racers.Wait()
		expect(l, "winners", len(won), 1)
		name, _ := l.theirs().Schema().FindColumnName(l.table.LastFieldID + 1)
		expect(l, "new column", name, <-won)
	})
}

func TestDroppedColumnsFieldIDIsNotReused(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.create()
		base := l.table
		l.addColumn("short-lived")
		l.updateByOther(table.NewSetCurrentSchemaUpdate(base.Schema.ID))
		_, err := l.Tables().Evolve(l.Context(), base, withColumn(base, "new"), nil)
		if !errors.Is(err, dest.ErrSchemaChanged) {
			l.Errorf("Evolve = %v", err)
		}
	})
}

func TestSchemaChangeThatLandedButWasAnsweredWithAnError(t *testing.T) {
	l := newLake(t, true)
	l.create()
	l.server.answerNextCommit(http.StatusInternalServerError)
	_, err := l.Tables().Evolve(t.Context(), l.table, withColumn(l.table, "new"), nil)
	if !errors.Is(err, dest.ErrSchemaChanged) {
		t.Errorf("Evolve = %v", err)
	}
}

func TestEvolveKeepsANameMappingFreshAndAddsNone(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.create()
		l.addColumn("first")
		l.commit(l.changeOf(0, 0))
		expect(l, "mapping", l.theirs().NameMapping(), nil)

		l.updateByOther(table.NewSetPropertiesUpdate(iceberg.Properties{
			table.DefaultNameMappingKey: `[{"field-id":1,"names":["id","legacy_id","second"]}]`,
		}))
		l.addColumn("second")
		ids := map[string]int{}
		for _, field := range l.theirs().NameMapping() {
			for _, name := range field.Names {
				ids[name] += field.ID()
			}
		}
		expect(l, "mapping", ids, map[string]int{"id": 1, "legacy_id": 1, "_kafka": 2, "first": 6, "second": 7})
	})
}

func TestPinnedSnapshotKeepsItsRowsAndItsState(t *testing.T) {
	onEachFormat(t, func(l *lake, version string) {
		l.create("format-version", version)
		empty := get(l.Tables().Pin(l.Context(), tableName))
		l.commit(l.appendOf(0, 4))
		l.commit(l.appendOf(4, 8))
		id := l.deleteByOther(version, 2)
		pinned := get(l.Tables().Pin(l.Context(), tableName))
		l.commit(l.appendOf(8, 9))

		expect(l, "empty", column(empty.Rows(l.Context(), dest.Scan{}), "id"), nil)
		expect(l, "empty count", get(empty.Count(l.Context())), 0)
		expect(l, "id", pinned.ID(), id)
		expect(l, "state", get(pinned.Head()).State, stateAt(1, 0, 8))
		expect(l, "count", get(pinned.Count(l.Context())), 7)
		expect(l, "rows", column(pinned.Rows(l.Context(), dest.Scan{}), "id"), []int64{0, 1, 3, 4, 5, 6, 7})
		expect(l, "limited", len(column(pinned.Rows(l.Context(), dest.Scan{Limit: 5}), "id")), 5)

		scan := dest.Scan{Columns: []string{"id"}, Prune: iceberg.EqualTo(iceberg.Reference("id"), int64(5))}
		expect(l, "pruned", column(pinned.Rows(l.Context(), scan), "id"), []int64{4, 5, 6, 7})
		scan.Columns = []string{"_kafka.offset"}
		var text []string
		for batch, err := range pinned.Rows(l.Context(), scan) {
			text = append(text, strings.Fields(string(get(get(batch, err).MarshalJSON())))...)
		}
		expect(l, "nested column", strings.Join(text, ""),
			`[{"_kafka":{"offset":4}},{"_kafka":{"offset":5}},{"_kafka":{"offset":6}},{"_kafka":{"offset":7}}]`)
	})
}

func TestScanThatCannotFinishSaysSo(t *testing.T) {
	l := newLake(t, false)
	l.create()
	lost := l.write(events(2, 4))
	l.commit(l.changeOf(0, 4, l.write(events(0, 2)), lost))
	pinned := get(l.Tables().Pin(t.Context(), tableName))
	lastError := func(ctx context.Context, scan dest.Scan) (last error) {
		for _, err := range pinned.Rows(ctx, scan) {
			last = err
		}
		return last
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expectError(t, lastError(cancelled, dest.Scan{}), "canceled")
	expectError(t, lastError(t.Context(), dest.Scan{Columns: []string{"nope"}}), "nope")
	must(l.table.Store.Remove(t.Context(), lost.Path))
	expectError(t, lastError(t.Context(), dest.Scan{}), tableName, "no such file")
}

func TestPartOfAStructIsReadThroughEqualityDeletes(t *testing.T) {
	for _, key := range []string{"id", "_kafka.offset"} {
		l := newLake(t, false)
		l.create()
		l.commit(l.changeOf(0, 3, l.write([]row{event(0, "t", 10, 0), event(1, "t", 11, 1), event(2, "t", 12, 2)})))
		field, _ := l.table.Schema.FindFieldByName(key)
		l.byOther(func(tx *table.Transaction) error {
			batch := batchOf(get(l.table.Schema.Select(true, key)), []row{{"id": 1, "_kafka": row{"offset": 1}}})
			deletes := get(tx.WriteEqualityDeletes(l.Context(), []int{field.ID},
				func(yield func(arrow.RecordBatch, error) bool) { yield(batch, nil) }))
			return tx.NewRowDelta(nil).AddDeletes(deletes...).Commit(l.Context())
		})
		var partitions []int32
		for batch, err := range get(l.Tables().Pin(l.Context(), tableName)).Rows(l.Context(),
			dest.Scan{Columns: []string{"_kafka.partition"}}) {
			partitions = append(partitions,
				get(batch, err).Column(0).(*array.Struct).Field(0).(*array.Int32).Int32Values()...)
		}
		expect(t, "partitions, with deletes by "+key, partitions, []int32{10, 12})
	}
}

func TestIdentifierFieldsSurviveTheCatalogsRenumbering(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		nested := &iceberg.StructType{FieldList: []iceberg.NestedField{
			{ID: 40, Name: "nr", Type: types.Int64, Required: true},
		}}
		schema := iceberg.NewSchemaWithIdentifiers(0, []int{20, 40},
			iceberg.NestedField{ID: 10, Name: "v", Type: types.String},
			iceberg.NestedField{ID: 30, Name: "who", Type: nested, Required: true},
			iceberg.NestedField{ID: 20, Name: "tenant", Type: types.String, Required: true})
		get(l.Tables().Create(l.Context(), tableName,
			dest.Definition{Schema: schema, Properties: map[string]string{"write.upsert.enabled": "true"}}))
		var names []string
		for _, id := range l.theirs().Schema().IdentifierFieldIDs {
			name, _ := l.theirs().Schema().FindColumnName(id)
			names = append(names, name)
		}
		expect(l, "identifier fields", names, []string{"tenant", "who.nr"})
	})
}

func TestOnlyAnEmptyTableGainsIdentifierFields(t *testing.T) {
	gainKey := func(l *lake) error {
		fields := slices.Clone(l.table.Schema.Fields())
		fields[0].Required = true
		_, err := l.Tables().Evolve(l.Context(), l.table,
			iceberg.NewSchemaWithIdentifiers(0, []int{fields[0].ID}, fields...), nil)
		return err
	}
	onEachCatalog(t, func(l *lake) {
		l.create()
		expect(l, "the error", gainKey(l), nil)
		expect(l, "identifier fields", l.theirs().Schema().IdentifierFieldIDs, []int{1})
	})
	l := newLake(t, false)
	l.create()
	l.fill(0, 3)
	expect(l, "it is refused", errors.Is(gainKey(l), dest.ErrRowsWithoutKey), true)
	expect(l, "identifier fields", len(l.theirs().Schema().IdentifierFieldIDs), 0)
}
