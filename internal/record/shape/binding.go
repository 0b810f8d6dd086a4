package shape

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

// shortcutValues sends long lists down the general path, so that only that path has to enforce limits.
const shortcutValues = 1 << 14

// Binding is a table's rules and plan, compiled into a writer schema's shortcut. It appends exactly the row that
// [Rules.Apply] and [Plan.Append] would, or gives up.
//
// The shortcut sends each field straight to its column, and keeps an [Excerpt] of the fields that settings read. The
// columns that settings add are then made from that excerpt.
type Binding struct {
	// Excerpt has the watched fields of the last record, if Watches is set.
	Excerpt *Excerpt
	Watches bool

	rules      *Rules
	plan       *Plan
	tree       *decode.Tree
	schemaless Schemaless
	shortcut   decode.Shortcut
	// added has the top-level fields that copy and set make.
	added []*addition
	// envelope is nil unless the rules unwrap Debezium's changes. deletes then takes those whose row is the old one.
	envelope *envelopeTarget
	deletes  *Binding
}

// addition is a top-level field, with the rules that make it.
type addition struct {
	name   string
	target decode.Target
	copies []*copyRule
	sets   []*setRule
	// nested says that the rules make fields inside it.
	nested bool
}

// value returns the field for a record, or nil.
func (a *addition) value(tree *decode.Tree, record *Record) *decode.Value {
	if !a.nested && a.copies != nil && (a.copies[0].ofKey || a.copies[0].ofValue) {
		return a.copies[0].fieldIn(record)
	}
	row := newObject(tree)
	for _, rule := range a.copies {
		rule.apply(tree, row, record)
	}
	for _, rule := range a.sets {
		rule.apply(tree, row, record)
	}
	return row.First
}

// Bind returns nil if the records of that writer schema need the general path. watched lists the paths that routing
// reads in a value. The binding resets tree for each record, and is stale once [Rules.Version] changes.
func (r *Rules) Bind(
	plan *Plan, writer decode.Writer, aliases Aliases, tree *decode.Tree, watched [][]string,
) *Binding {
	paths := r.pathsRead()
	if r.mirror || r.survey != nil || !r.canExcerpt(paths) {
		return nil
	}
	watches := len(watched) > 0 && r.canExcerpt(watched)
	if watches {
		paths = append(paths, watched...)
	}
	excerpt := NewExcerpt(paths)
	bind := func(image string) *Binding {
		b := &Binding{
			Excerpt: excerpt, Watches: watches, rules: r, plan: plan, tree: tree,
			schemaless: r.SchemalessOf(&Record{Value: &decode.Value{Type: writer.Type()}}),
		}
		if root := b.compile(aliases, image); root != nil {
			b.shortcut = writer.Shortcut(excerpt.target(root))
		}
		if b.shortcut == nil {
			return nil
		}
		return b
	}
	b := bind(operations["c"].image)
	if b != nil && r.debezium {
		b.deletes = bind(operations["d"].image)
	}
	return b
}

// pathsRead lists the paths that the rules read in a value, apart from the fields that become the row's.
func (r *Rules) pathsRead() (paths [][]string) {
	if r.debezium {
		paths = slices.Clone(envelopePaths)
	}
	for _, rule := range r.copies {
		if rule.ofValue {
			paths = append(paths, rule.path)
		}
	}
	return paths
}

// canExcerpt reports whether the paths leave the objects that hold the row to be read field by field.
func (r *Rules) canExcerpt(paths [][]string) bool {
	return !slices.ContainsFunc(paths, func(path []string) bool {
		return len(path) == 0 || r.debezium && len(path) == 1 && (path[0] == "after" || path[0] == "source")
	})
}

// compile returns the target of the record's value, or nil.
func (b *Binding) compile(aliases Aliases, image string) decode.Target {
	r := b.rules
	root := &columnTarget{plan: b.plan, field: b.plan.root, schemaless: b.schemaless.active}
	columns := alias{inner: aliases}.target(root, b.tree)
	rest := &restTarget{Target: columns}
	for i := range r.copies {
		one := b.additionFor(r.copies[i].to, rest)
		if one == nil {
			return nil
		}
		one.copies = append(one.copies, &r.copies[i])
	}
	for i := range r.sets {
		one := b.additionFor(r.sets[i].to, rest)
		if one == nil {
			return nil
		}
		one.sets = append(one.sets, &r.sets[i])
	}
	if !r.debezium {
		return r.paths.target(rest.orAll(), false, b.tree)
	}
	change := r.paths.target(columns, false, b.tree).Field(tablefmt.ChangeColumn)
	if !rest.reserve(r.shapedName(tablefmt.ChangeColumn), change) {
		return nil
	}
	b.envelope = newEnvelopeTarget(r, r.paths.target(rest, false, b.tree), change, image)
	if b.envelope == nil {
		return nil
	}
	return b.envelope
}

// additionFor returns nil if the destination is at odds with an earlier one.
func (b *Binding) additionFor(to destination, rest *restTarget) *addition {
	one := &addition{name: to.top(), target: rest.Target.Field(to.top()), nested: len(to.parents) > 0}
	for _, other := range b.added {
		if one.nested && other.nested && other.name == one.name {
			return other
		}
	}
	if !rest.reserve(one.name, one.target) {
		return nil
	}
	b.added = append(b.added, one)
	return one
}

// Append adds a record to the open row of rows, and returns the number of values and NULLs in the row's lists and maps.
// body is the record's undecoded value, and record has its key if [Rules.ReadsKey] says so. If Append gives up, the
// caller must roll the row back.
func (b *Binding) Append(rows *column.Buffer, record *Record, body []byte) (cells int, ok bool) {
	p := b.plan
	b.tree.Reset()
	p.begin(rows)
	p.byShortcut, p.Schemaless, p.Full = true, b.schemaless, false
	if b.envelope != nil {
		b.envelope.begin()
	}
	ok = b.shortcut.Append(b.tree, rows, body)
	record.Value = b.Excerpt.Value()
	if ok && b.deletes != nil && isDelete(record.Value) {
		// The op follows the images, so a delete is read twice. Its first reading has only passed over the old row.
		rows.Rollback()
		return b.deletes.Append(rows, record, body)
	}
	ok = ok && (b.envelope == nil || b.envelope.finish(b.tree, rows, record)) && b.appendAdded(rows, record)
	p.rows, p.byShortcut, p.Schemaless, p.interpreted.Bytes = nil, false, Schemaless{}, nil
	clear(p.positions)
	return p.cells, ok && p.cells <= shortcutValues && b.tree.Len() <= shortcutValues
}

func (b *Binding) appendAdded(rows *column.Buffer, record *Record) bool {
	for _, one := range b.added {
		if !putOrMiss(one.target, rows, one.value(b.tree, record)) {
			return false
		}
	}
	return true
}

// putOrMiss appends a field outside any list. v is nil if the row lacks the field.
func putOrMiss(target decode.Target, rows *column.Buffer, v *decode.Value) bool {
	if v != nil {
		return target.Put(0, v)
	}
	node := target.Column()
	return node == nil || rows.AppendMissing(node, 0) == column.OK
}

// restTarget is a table's root without the columns that settings add. A field of the record that has the name or the
// column of one needs the general path, which merges, replaces or refuses it.
type restTarget struct {
	decode.Target
	names   []string
	columns []*column.Node
}

// reserve reports false if another added field has the name or the column. target may be nil.
func (t *restTarget) reserve(name string, target decode.Target) bool {
	if t.refuses(name, target) {
		return false
	}
	t.names = append(t.names, name)
	if target.Column() != nil {
		t.columns = append(t.columns, target.Column())
	}
	return true
}

func (t *restTarget) refuses(name string, target decode.Target) bool {
	return target == nil || slices.Contains(t.columns, target.Column()) ||
		slices.ContainsFunc(t.names, func(own string) bool { return strings.EqualFold(own, name) })
}

func (t *restTarget) orAll() decode.Target {
	if t.names == nil {
		return t.Target
	}
	return t
}

func (t *restTarget) Field(name string) decode.Target {
	if field := t.Target.Field(name); !t.refuses(name, field) {
		return field
	}
	return nil
}

func (t *restTarget) Columns() []*column.Node {
	return slices.DeleteFunc(t.Target.Columns(), func(node *column.Node) bool {
		return slices.Contains(t.columns, node)
	})
}
