package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/retype"
)

var keyToText = control.TypeChange{Column: "key", To: "string", Source: control.Stated}

// withKeys gives each event the key that is its id.
func withKeys(rows []row) []row {
	for _, r := range rows {
		r["key"] = r["id"]
	}
	return rows
}

func (l *lake) appendKeys(from, to int64) int64 {
	return l.commit(l.changeOf(from, to, l.write(withKeys(events(from, to)))))
}

// writeNullKeys writes a file whose metrics show that it has no key.
func (l *lake) writeNullKeys(from, to int64) control.File {
	file := l.write(events(from, to))
	key, _ := l.table.Schema.FindFieldByName("key")
	file.Columns = append(file.Columns, control.ColumnStats{FieldID: key.ID, Values: &file.Rows, Nulls: &file.Rows})
	return file
}

func (l *lake) describeAgain() { l.table = get(l.Tables().Describe(l.Context(), tableName)) }

func (l *lake) prepare(change control.TypeChange) ledger.Prepared {
	return get(l.Maintainer().Prepare(l.Context(), tableName, []control.TypeChange{change}))
}

func (l *lake) tryRetype(r *control.Retype, finish bool) error {
	return l.swap(l.head(), l.upkeepOf(ledger.Step{Retype: &ledger.RetypeStep{Retype: *r, Finish: finish}}))
}

func (l *lake) beginRetype() *control.Retype {
	r := l.prepare(keyToText).Retype
	must(l.tryRetype(r, false))
	return r
}

func (l *lake) planRetype(r *control.Retype, skip ...string) (ledger.JobPlan, error) {
	return l.Maintainer().PlanJob(l.Context(), tableName,
		ledger.JobPlanRequest{Job: ledger.Job{Retype: r}, Tasks: 10, Skip: skip})
}

// converted does a worker's part of a retype's task, for rows whose keys are their ids.
func (l *lake) converted(task control.RewriteTask) *ledger.Rewrite {
	l.describeAgain()
	defer l.describeAgain()
	fields := l.table.Schema.Fields()
	for id := range task.Retype.Replaces {
		field, _ := retype.FindField(l.table.Former, id)
		field.Name = "new_key"
		fields = append(fields, field)
	}
	l.table.Schema = iceberg.NewSchema(l.table.Schema.ID, fields...)
	var rows []row
	for _, id := range l.idsOf(task.Groups[0]) {
		r := withKeys(events(id, id+1))[0]
		r["new_key"] = fmt.Sprint(id)
		rows = append(rows, r)
	}
	return &ledger.Rewrite{Task: task, Files: l.tableFiles(l.write(rows))}
}

func (l *lake) convertAll(r *control.Retype) {
	for _, task := range get(l.planRetype(r)).Tasks {
		must(l.tryRewrite(l.converted(task)))
	}
}

// keys is the column as the other engine reads it, each value after its type.
func (l *lake) keys(options ...table.ScanOption) (values []string) {
	_, batches, err := l.theirs().Scan(options...).ToArrowRecords(l.Context())
	for batch, err := range get(batches, err) {
		must(err)
		keys := batch.Column(batch.Schema().FieldIndices("key")[0])
		for i := range keys.Len() {
			values = append(values, keys.DataType().Name()+" "+keys.ValueStr(i))
		}
	}
	slices.Sort(values)
	return values
}

// requiresRetype reports whether the stored state stops a coordinator that would not convert late files.
func (l *lake) requiresRetype() bool {
	return strings.Contains(l.theirs().CurrentSnapshot().Summary.Properties["icefence.state"], `"requires":["retype"]`)
}

func TestARetypeShowsOnlyWhenEveryFileHasTheNewField(t *testing.T) {
	onEachFormat(t, func(l *lake, version string) {
		l.createWith(eventSchema(types.Int64), *iceberg.UnpartitionedSpec, "format-version", version)
		l.appendKeys(0, 1)
		before := l.appendKeys(1, 2)
		late := l.changeOf(3, 4, l.write(withKeys(events(3, 4))))
		r := l.beginRetype()
		expect(l, "the last field id", l.theirs().Metadata().LastColumnID(), 7)
		first := get(l.planRetype(r))
		expect(l, "files in the task", len(first.Tasks[0].Groups[0].Inputs), 2)
		input := first.Tasks[0].Groups[0].Inputs[0]
		expect(l, "bytes beside a busy file", get(l.planRetype(r, input.Path)).Bytes, first.Bytes-input.Bytes)
		expectError(l, l.tryRewrite(l.rewriteOf(first.Tasks[0])), "lacks the new field")

		l.convertAll(r)
		l.appendKeys(2, 3)
		expect(l, "an earlier release stops before the swap, with no job", l.requiresRetype(), false)
		expect(l, "an early finish is refused", errors.Is(l.tryRetype(r, true), ledger.ErrUnconverted), true)
		expect(l, "keys meanwhile", l.keys(), []string{"int64 0", "int64 1", "int64 2"})
		if version == "3" {
			// The schema that is made current is then not the reserved one.
			l.byOther(func(tx *table.Transaction) error {
				return tx.UpdateSchema(true, false).AddColumn([]string{"more"}, types.Int64, "", false, nil).Commit()
			})
		}
		l.convertAll(r)
		must(l.tryRetype(r, true))
		expect(l, "keys", l.keys(), []string{"utf8 0", "utf8 1", "utf8 2"})
		expect(l, "keys before", l.keys(table.WithSnapshotID(before)), []string{"int64 0", "int64 1"})
		head := l.theirs().CurrentSnapshot()
		expect(l, "the snapshot's schema", *head.SchemaID, l.theirs().Schema().ID)
		expect(l, "its operation", head.Summary.Operation, table.OpReplace)
		expect(l, "an earlier release stops", l.requiresRetype(), true)

		needed, _ := errors.AsType[*ledger.ConversionNeededError](l.swap(l.head(), late))
		expect(l, "a late report needs converting", needed != nil && needed.SchemaIDs[0] == 0, true)
		expect(l, "a second finish", errors.Is(l.tryRetype(r, true), ledger.ErrRetypeOutdated), true)
		var kinds []string
		for _, entry := range get(l.Audit(l.Context(), tableName, AuditOptions{})).Snapshots[2:] {
			kinds = append(kinds, entry.Commit.Upkeep)
		}
		expect(l, "audit", kinds, []string{"retype-begin", "retype-rewrite", "", "retype-rewrite", "retype-finish"})
		expect(l, "violations", l.violations(), nil)
		expect(l, "hidden values", get(l.HiddenValues(l.Context(), tableName)), nil)

		l.rollBack(before)
		expect(l, "hidden values after a rollback", get(l.HiddenValues(l.Context(), tableName)),
			[]HiddenValues{{Column: "key", Files: 2, Mend: keyToText}})
	})
}

func TestACompactionFromBeforeARetypeIsRefused(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.createWith(eventSchema(types.Int64), *iceberg.UnpartitionedSpec)
	old := l.table
	l.appendKeys(0, 1)
	r := l.beginRetype()
	l.convertAll(r)
	l.appendKeys(1, 2)
	l.convertAll(r)
	task := l.planAll()[0]
	must(l.tryRetype(r, true))
	l.table = old
	err := l.tryRewrite(l.rewriteOf(task))
	expectError(t, err, "a retype has replaced one")
	_, converts := errors.AsType[*ledger.ConversionNeededError](err)
	expect(t, "it is given up", errors.Is(err, ledger.ErrBadFiles) && !converts, true)
}

// The fixture gives the column key no metrics, so only the files' footers show which of them hold it.
func TestARetypeRewritesOnlyTheFilesThatHoldTheColumn(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.commit(l.appendOf(0, 1))
	l.byOther(func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).AddColumn([]string{"key"}, types.Int64, "", false, nil).Commit()
	})
	l.describeAgain()
	nulls, holder := l.writeNullKeys(1, 2), l.write(withKeys(events(2, 3)))
	l.commit(l.changeOf(1, 3, nulls, holder))
	expect(t, "bytes", l.prepare(keyToText).Bytes, holder.Bytes)
	r := l.beginRetype()
	l.convertAll(r)
	must(l.tryRetype(r, true))
	expect(t, "keys", l.keys(), []string{"utf8 (null)", "utf8 (null)", "utf8 2"})
	expect(t, "hidden values", get(l.HiddenValues(l.Context(), tableName)), nil)
}

func TestAColumnIsReadAloneThoughARetypeSkippedAFile(t *testing.T) {
	l := newLake(t, false)
	l.createWith(eventSchema(types.Int64), *iceberg.UnpartitionedSpec)
	l.commit(l.changeOf(0, 1, l.writeNullKeys(0, 1)))
	must(l.tryRetype(l.beginRetype(), true))
	var rows int64
	for batch, err := range get(l.Tables().Pin(l.Context(), tableName)).
		Rows(l.Context(), dest.Scan{Columns: []string{"key"}}) {
		rows += get(batch, err).NumRows()
	}
	expect(t, "rows", rows, 1)
	l.describeAgain()
	l.commit(l.appendOf(1, 2))
	expect(t, "an earlier release stops at later commits too", l.requiresRetype(), true)
}

func TestWhatEndsOrOutdatesARetype(t *testing.T) {
	for want, spoil := range map[string]func(*lake){
		"equality deletes": func(l *lake) { l.deleteByKey(0) },
		`branch "audit"`:   func(l *lake) { l.point("audit", l.head().SnapshotID, table.BranchRef) },
		"omit-properties": func(l *lake) {
			l.cfg.Catalog.OmitProperties = []string{"icefence.columns"}
			l.reopen(nil)
		},
		"a partition column": func(l *lake) {
			l.byOther(func(tx *table.Transaction) error { return tx.UpdateSpec(true).AddIdentity("key").Commit() })
		},
	} {
		l := newLake(t, false)
		l.createWith(eventSchema(types.Int64), *iceberg.UnpartitionedSpec)
		l.appendKeys(0, 2)
		r := l.beginRetype()
		l.convertAll(r)
		spoil(l)
		_, err := l.planRetype(r)
		expect(t, want+" refuses a plan", errors.Is(err, ledger.ErrRefused), true)
		expect(t, want+" refuses the finish", errors.Is(l.tryRetype(r, true), ledger.ErrRefused), true)
		expectError(t, errors.New(l.prepare(keyToText).Refused[keyToText]), want)
	}
}

func TestARetypeReservesOnlyIDsThatNobodyHasTaken(t *testing.T) {
	l := newLake(t, false)
	l.createWith(eventSchema(types.Int64), *iceberg.UnpartitionedSpec)
	l.appendKeys(0, 1)
	r, head := l.prepare(keyToText).Retype, l.head()
	l.byOther(func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).AddColumn([]string{"more"}, types.Int64, "", false, nil).Commit()
	})
	begin := l.upkeepOf(ledger.Step{Retype: &ledger.RetypeStep{Retype: *r}})
	expect(t, "on the old head it loses", errors.Is(l.swap(head, begin), table.ErrCommitFailed), true)
	expect(t, "on the new one it is outdated", errors.Is(l.tryRetype(r, false), ledger.ErrRetypeOutdated), true)

	begin.Steps[0].Retype.Retype = *l.prepare(keyToText).Retype
	begin.State.Job = &ledger.Job{ID: "j", Retype: &begin.Steps[0].Retype.Retype}
	l.commit(begin)
	other := *l.cfg
	other.Group = "other"
	_, err := l.AsGroup(&other).Maintainer().Prepare(l.Context(), tableName, []control.TypeChange{keyToText})
	expectError(t, err, "group sink is retyping it")
	expect(t, "another group's retype is a refusal", errors.Is(err, ledger.ErrRefused), false)
}
