// Package retyping is the logic of `icefence retype`: it plans a change of one column's type, and has it made.
package retyping

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/retype/survey"
	"github.com/icefence/icefence/internal/typename"
)

// Method is how a change is made.
type Method string

const (
	// Rewrite gives the column a new field, and converts the files.
	Rewrite Method = "rewrite"
	// Promote is a plain schema change.
	Promote Method = "promote"
	// Keep only records the column's type as stated.
	Keep Method = "keep"
	// Follow waits for the same retype, which is already under way.
	Follow Method = "follow"
)

// Plan is what the command does to one column.
type Plan struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	From   string `json:"from"`
	To     string `json:"to"`
	Unit   string `json:"unit,omitempty"`
	Method Method `json:"method"`
	// Fields, Files and Bytes are what a rewrite replaces.
	Fields []Field `json:"fields,omitempty"`
	Files  int     `json:"files"`
	Bytes  int64   `json:"bytes"`
	// Values is nil if the table's values were not read.
	Values *survey.Result `json:"values,omitempty"`
	Notes  []string       `json:"notes,omitempty"`

	// base is the table that the plan was made from, and next is its schema unless files are rewritten.
	base   dest.Table
	next   *iceberg.Schema
	column retype.Column
	head   ledger.Head
}

// Field is a field that gets a new id.
type Field struct {
	Name  string `json:"name"`
	OldID int    `json:"old_id"`
	NewID int    `json:"new_id"`
}

// Change returns the plan's change of type.
func (p *Plan) Change() control.TypeChange {
	return control.TypeChange{Column: p.Column, To: p.To, Unit: p.Unit, Source: control.Stated}
}

// Planner plans changes to one table. It only reads.
type Planner struct {
	Config  *config.Config
	Catalog *catalog.Catalog
	Table   string
	// Progress is called as the table's values are read.
	Progress func(doneBytes, totalBytes int64)
}

// Plan works out how the column gets the type. An empty unit is taken from the settings. The plan may show lost values,
// for which [Plan.Loss] gives the refusal.
func (r Planner) Plan(ctx context.Context, name string, to iceberg.Type, unit string) (*Plan, error) {
	pinned, err := r.Catalog.Tables().Pin(ctx, r.Table)
	if err != nil {
		return nil, err
	}
	t, err := r.Catalog.RetypeTable(ctx, r.Table)
	if err != nil {
		return nil, err
	}
	p := &Plan{Table: r.Table, To: typename.Format(to), Unit: unit, base: pinned.Table()}
	// The values are read from the pinned table, so its schema must be the one that counts.
	t.Schema, t.LastFieldID = p.base.Schema, p.base.LastFieldID
	if p.head, err = pinned.Head(); err != nil {
		return nil, err
	}
	if p.column, err = t.Find(name); err != nil {
		return nil, fmt.Errorf("table %s: %w", r.Table, err)
	}
	p.Column, p.From = p.column.Path, typename.Format(p.column.Type)
	if err := r.compareWithSettings(p, t, to); err != nil {
		return nil, err
	}
	if job := p.head.State.Job; job != nil {
		return p, p.follow(job)
	}
	if err := r.chooseMethod(ctx, p, t, pinned, to); err != nil {
		return nil, err
	}
	if p.Method == Rewrite {
		return p, r.measure(ctx, p)
	}
	return p, nil
}

func (p *Plan) follow(job *ledger.Job) error {
	if job.Retype == nil {
		return fmt.Errorf("table %s is being redriven; repeat this command when that has ended", p.Table)
	}
	if !slices.Contains(job.Retype.Changes, p.Change()) {
		running := job.Retype.Changes[0]
		return fmt.Errorf("table %s has another retype under way, of column %s to %.200s; wait for it, "+
			"or end it with `icefence retype --table %[1]s --cancel`", p.Table, running.Column, running.To)
	}
	p.Method = Follow
	return nil
}

// chooseMethod avoids a rewrite if the files can stay as they are, and no rescued value would move.
func (r Planner) chooseMethod(
	ctx context.Context, p *Plan, t retype.Table, pinned dest.Snapshot, to iceberg.Type,
) error {
	p.Method, p.next = Promote, t.Promoted(p.column, to)
	if p.From == p.To {
		hidden, err := r.Catalog.HiddenValues(ctx, r.Table)
		if err != nil {
			return err
		}
		if len(hidden) == 0 {
			p.Method, p.next = Keep, t.Schema
		}
	}
	target := retype.Plan(t, []control.TypeChange{p.Change()})
	_, rescues := t.Columns.FindRescued(t.Schema)
	switch {
	case p.next != nil && (target.Retype == nil || !rescues):
		return nil
	case target.Retype == nil:
		return fmt.Errorf("table %s: %s", r.Table, target.Refused[p.Change()])
	}
	values, err := survey.Run(ctx, pinned, target.Swaps, survey.Options{Memory: r.Config.Memory, Progress: r.Progress})
	if err != nil {
		return err
	}
	p.Values = &values
	if p.next == nil || values.Moved > 0 {
		p.Method, p.next = Rewrite, nil
	}
	return nil
}

// measure asks the table what the coordinator will ask it.
func (r Planner) measure(ctx context.Context, p *Plan) error {
	forecast, err := r.Catalog.ForecastRetype(ctx, r.Table, p.Change())
	switch {
	case err != nil:
		return err
	case forecast.Retype == nil:
		return fmt.Errorf("table %s: %s", r.Table, forecast.Refused[p.Change()])
	case p.head.State.Epoch == 0:
		return fmt.Errorf("group %s has committed nothing to table %s; check `group`", r.Config.Group, r.Table)
	}
	p.Files, p.Bytes = forecast.Files, forecast.Bytes
	for _, swap := range forecast.Swaps {
		name, _ := forecast.Schema.FindColumnName(swap.New.ID)
		p.Fields = append(p.Fields, Field{name, swap.Old.ID, swap.New.ID})
		if swap.Old.Required {
			p.Notes = append(p.Notes, fmt.Sprintf("Column %s becomes optional, as any new field must be.", name))
		}
	}
	return nil
}

// compareWithSettings takes a missing unit from the column, and notes the settings that do not fit the new type.
func (r Planner) compareWithSettings(p *Plan, t retype.Table, to iceberg.Type) error {
	settings := r.Config.SettingsOf(r.Table).Columns
	root, err := schema.NewHint(settings.Types, settings.Units)
	if err != nil {
		return err
	}
	table := schema.Table{Schema: t.Schema, Former: p.base.Former, Columns: t.Columns}
	base, err := schema.NewBase(table, schema.Rules{Hint: root})
	if err != nil {
		return fmt.Errorf("table %s: %w", r.Table, err)
	}
	node := base.Layout.Node(p.column.ID)
	hint := base.HintOf(node)
	if hinted := hint.Type(true); hinted != nil && !strings.EqualFold(typename.Format(hinted), p.To) {
		p.Notes = append(p.Notes, fmt.Sprintf("columns.types gives this column the type %s, which a new table would "+
			"get; change that hint to %s.", typename.Format(hinted), p.To))
	}
	configured := hint.Unit().String()
	p.Unit = cmp.Or(p.Unit, configured)
	if !isTime(to) || node == nil {
		return nil
	}
	p.Unit = cmp.Or(p.Unit, node.Unit.String())
	// Only a rewrite records its unit, and a setting goes before that.
	if p.Unit != node.Unit.String() && (configured != "" || p.From == p.To) {
		p.Notes = append(p.Notes, fmt.Sprintf("For new records, the group needs `%s: %s` in columns.units.",
			p.Column, p.Unit))
	}
	return nil
}

func isTime(typ iceberg.Type) bool {
	kind := column.KindOf(typ)
	return kind >= column.Time && kind <= column.TimestampTzNs
}

// Loss returns the refusal of a plan that would lose a stored value, or nil.
func (p *Plan) Loss() error {
	if p.Values == nil || p.Values.Lost == 0 {
		return nil
	}
	next := "choose a type that holds them, such as string, or first update those rows with another engine"
	if to, _ := typename.Parse(p.To); isTime(to) && p.Unit == "" && column.KindOf(p.column.Type) != column.String {
		next = "if they are times, give their unit with --unit s, ms, us or ns"
	}
	return fmt.Errorf("nothing was changed: %s cannot hold %d of the stored values of column %s; %s",
		p.To, p.Values.Lost, p.Column, next)
}
