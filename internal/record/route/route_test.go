package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/spec"
)

// rig routes JSON records of topic "in", and keeps the catalog's list of tables.
type rig struct {
	*testing.T
	router   *Router
	catalog  *[]string
	listings int
}

func newRig(t *testing.T, catalog *[]string, pipelines ...spec.Pipeline) *rig {
	for i := range pipelines {
		pipelines[i].Name, pipelines[i].DeadLetters.Unrouted = fmt.Sprint("p", i), "db.lost"
	}
	router, err := New("in", pipelines)
	if err != nil {
		t.Fatal(err)
	}
	return &rig{T: t, router: router, catalog: catalog}
}

func peekAt(value string) Peek {
	return func(rule *Rule, values []*decode.Value) (*column.RecordError, error) {
		tree := decode.NewTree(10, 0)
		root := tree.New()
		if value != "" {
			if _, recordErr := new(json.Decoder).Decode(tree, root, []byte(value), nil); recordErr != nil {
				return recordErr, nil
			}
		}
		for i, field := range rule.Fields {
			values[i] = root.At(field.Path...)
		}
		return nil, nil
	}
}

// expect takes an empty value for a tombstone. A table that gets a record exists from then on.
func (r *rig) expect(value, want string, headers ...Header) {
	r.Helper()
	record := Record{Key: []byte("K-1"), Headers: headers, Tombstone: value == ""}
	decision, err := r.router.Route(record, peekAt(value))
	for listing := new(Listing); errors.As(err, &listing); {
		r.listings++
		listing.Answer(*r.catalog)
		decision, err = r.router.Route(record, peekAt(value))
	}
	var got []string
	for _, choice := range decision.Choices {
		table := choice.Target.Settings.Table
		if choice.RecordError != nil {
			table += ":" + string(choice.RecordError.Reason)
		} else if r.catalog != nil && !slices.Contains(*r.catalog, table) {
			*r.catalog = append(*r.catalog, table)
		}
		got = append(got, table)
	}
	if decision.Unrouted != nil {
		got = append(got, "unrouted:"+string(decision.Unrouted.RecordError.Reason))
	}
	if err != nil {
		got = append(got, err.Error())
	}
	if strings.Join(got, " ") != want {
		r.Errorf("%s goes to %q, want %q", value, got, want)
	}
}

func dynamic(table string, limit int) spec.Pipeline {
	return spec.Pipeline{Table: table, Create: true, Limits: spec.Limits{Tables: limit}}
}

func TestPlainRulesDecodeAndAllocateNothing(t *testing.T) {
	r := newRig(t, nil, spec.Pipeline{Table: "db.a"}, spec.Pipeline{Table: "db.{topic}"})
	r.expect("not even JSON", "db.a db.in")
	if allocations := testing.AllocsPerRun(100, func() { _, _ = r.router.Route(Record{}, nil) }); allocations > 0 {
		t.Errorf("%v allocations for a record", allocations)
	}
}

func TestOnlyARuleThatSaysSoDropsARecord(t *testing.T) {
	r := newRig(t, nil,
		spec.Pipeline{Table: "db.a", When: `value.kind == "a" || value.kind == "both"`, DropIf: `has(value.user.test)`},
		spec.Pipeline{Table: "db.b", When: `value.kind.startsWith("b")`})
	r.expect(`{"kind":"a"}`, "db.a")
	r.expect(`{"kind":"both"}`, "db.a db.b")
	r.expect(`{"kind":"both","user":{"test":1}}`, "db.b")
	r.expect(`{"kind":"a","user":{"test":1}}`, "")
	r.expect(`{"kind":"c"}`, "unrouted:no_table")
	r.expect(`{"kind":1}`, "db.b:rule_failed")
	r.expect(`{}`, "db.a:rule_failed db.b:rule_failed")
	r.expect(`{`, "db.a:malformed db.b:malformed")
	r.expect("", "")
}

func TestTombstones(t *testing.T) {
	kept := spec.Pipeline{Table: "db.a", Tombstones: spec.TombstonesKeep, When: `value == null && key == "K-1"`}
	newRig(t, nil, kept, spec.Pipeline{Table: "db.b"}).expect("", "db.a")
	newRig(t, nil, kept, spec.Pipeline{Table: "db.b", Tombstones: spec.TombstonesStop}).expect("", ErrTombstone.Error())
	named := dynamic("db.{value.type}", 9)
	named.Tombstones = spec.TombstonesKeep
	newRig(t, nil, named).expect("", "unrouted:no_table")
}

func TestRecordsNameTablesButNoPathOrNamespace(t *testing.T) {
	r := newRig(t, new([]string), dynamic("db.{value.a.type}", 99))
	for value, want := range map[string]string{
		`"Page-View"`: "db.page_view", `"../../x"`: "db.______x", `"other.t"`: "db.other_t", `true`: "db.true",
		`"a\u0000é"`: "db.a__",
		`""`:         "unrouted:no_table", `null`: "unrouted:no_table", `1.5`: "unrouted:no_table",
		`{}`:               "unrouted:no_table",
		`"x_dead_letters"`: "unrouted:no_table", `"lost"`: "unrouted:no_table",
		`"` + strings.Repeat("é", 1000) + `"`: "unrouted:no_table",
	} {
		r.expect(`{"a":{"type":`+value+`}}`, want)
	}
	r.expect(`{"a":1}`, "unrouted:no_table")
	r.expect(`{`, "unrouted:malformed")

	r = newRig(t, new([]string), spec.Pipeline{Table: "db.all"}, dynamic("db.{headers.x.tenant}", 9),
		dynamic("keys.{key}", 9))
	r.expect("{", "db.all db.two keys.k_1", Header{Key: "x.tenant", Value: []byte("one")},
		Header{Key: "x.tenant", Value: []byte("two")})
	r.expect("{", "db.all keys.k_1", Header{Key: "x.tenant", Value: []byte("all")})
	r.expect("{", "db.all keys.k_1 unrouted:no_table")
}

func TestTheLimitHoldsAcrossWorkersAndCostsNothingOnceReached(t *testing.T) {
	catalog := &[]string{"db.ev_old_dead_letters", "db.unrelated"}
	one, two := newRig(t, catalog, dynamic("db.ev_{value.t}", 3)), newRig(t, catalog, dynamic("db.ev_{value.t}", 3))
	one.expect(`{"t":"a"}`, "db.ev_a")
	two.expect(`{"t":"b"}`, "db.ev_b")
	for i := range 1000 {
		one.expect(fmt.Sprintf(`{"t":"x%d"}`, i), "unrouted:too_many_tables")
	}
	one.expect(`{"t":"b"}`, "db.ev_b")
	if one.listings != 2 || len(one.router.Targets()) != 2 {
		t.Errorf("%d listings and %d targets, want 2 of each", one.listings, len(one.router.Targets()))
	}
	one.expect(`{"t":"old"}`, "db.ev_old")

	*catalog = append(*catalog, "db.ev_by_hand")
	one.router.Forget()
	one.expect(`{"t":"by_hand"}`, "db.ev_by_hand")
}

func TestWithoutCreateOnlyExistingTablesTakeRecords(t *testing.T) {
	settings := dynamic("db.{value.t}", 9)
	settings.Overrides = map[string]spec.Pipeline{"db.allowed": settings}
	settings.Create = false
	r := newRig(t, &[]string{"db.a"}, settings)
	r.expect(`{"t":"b"}`, "unrouted:no_table")
	r.expect(`{"t":"c"}`, "unrouted:no_table")
	r.expect(`{"t":"a"}`, "db.a")
	if r.listings != 1 {
		t.Errorf("%d listings", r.listings)
	}
	r.expect(`{"t":"allowed"}`, "db.allowed")
}
