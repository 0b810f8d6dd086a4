package schema

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// Number identifies a Protobuf field, whatever its name. It is zero for the fields of other formats.
type Number struct {
	Message string
	Field   int
}

// Member is a field of a row, or of a struct in it.
type Member struct {
	Name string
	Number
	// Chosen says that the settings chose the name, so it must not be changed.
	Chosen bool
	// Sparse says that the field's message skips or reserves a number.
	Sparse bool
	// Aliases are the former names of an Avro field.
	Aliases []string
}

// Numbering maps the Protobuf field numbers of one struct to the column names that the table has for them. It also
// remembers the names that it has assigned itself, so that one schema change makes one column for each number. It does
// the same for the aliases of Avro fields.
type Numbering struct {
	table *numberedTable
	// node is nil for a struct that the table does not have yet.
	node *column.Node
	// names and numbers map numbers to names and back, oldest first. Names used as keys are case-folded.
	names   map[Number][]string
	numbers map[string][]Number
	inner   map[string]*Numbering
	// stored has the pairs that the table already holds. given has, by column name, the numbers whose marks are still
	// to be added.
	stored map[pair]bool
	given  map[string][]Number
	// aliasing is nil until the struct meets an Avro record.
	aliasing *aliasing
}

type pair struct {
	Number
	name string
}

// NewNumbering returns the numbering of a table's top-level fields. A frozen table's marks are read, but none are
// added.
func NewNumbering(table Table, layout *column.Layout, frozen bool) *Numbering {
	schemas := slices.Concat(table.Former, []*iceberg.Schema{table.Schema})
	return (&numberedTable{schemas: schemas, frozen: frozen}).at(layout.Root)
}

func (t *numberedTable) at(node *column.Node) *Numbering { return &Numbering{table: t, node: node} }

// load reads the table's marks. It runs at the first numbered field, which most tables never see.
func (n *Numbering) load() {
	if n.names != nil {
		return
	}
	n.names, n.numbers, n.stored = map[Number][]string{}, map[string][]Number{}, map[pair]bool{}
	n.table.load()
	if n.node != nil {
		for _, p := range n.table.pairs[n.node.ID] {
			n.add(p)
			n.stored[pair{p.Number, column.Fold(p.name)}] = true
		}
	}
}

func (n *Numbering) add(p pair) {
	if folded := column.Fold(p.name); !slices.Contains(n.numbers[folded], p.Number) {
		n.names[p.Number], n.numbers[folded] = append(n.names[p.Number], p.name), append(n.numbers[folded], p.Number)
	}
}

func (n *Numbering) column(name string) *column.Node {
	if n.node == nil {
		return nil
	}
	return n.node.Select(name, (*column.Node).Follow)
}

// Inner returns the numbering of the struct that a field is, or has in its lists and maps. It returns nil if the field
// cannot have such a struct.
func (n *Numbering) Inner(name string) *Numbering {
	node := n.column(name)
	if node != nil {
		name = node.Name
	}
	for node != nil && (node.Kind == column.List || node.Kind == column.Map) {
		node = node.Children[len(node.Children)-1]
	}
	if node == nil && n.table.frozen || node != nil && node.Kind != column.Struct {
		return nil
	}
	name = column.Fold(name)
	if n.inner[name] == nil {
		if n.inner == nil {
			n.inner = map[string]*Numbering{}
		}
		n.inner[name] = n.table.at(node)
	}
	return n.inner[name]
}

// Names returns the name under which each member fills a column, and whether a column lacks its mark.
func (n *Numbering) Names(members []Member) (names []string, unmarked bool) {
	n.load()
	names, taken := make([]string, len(members)), map[string]bool{}
	shifted := n.shifted(members)
	// The members that keep their names go first, so that no other member is given one of those names.
	for _, mayRename := range []bool{false, true} {
		for i, member := range members {
			if names[i] != "" {
				continue
			}
			name := member.Name
			if member.Number != (Number{}) && !member.Chosen && !shifted[member.Message] {
				name = n.nameFor(member, taken)
			}
			if name != member.Name && !mayRename {
				continue
			}
			names[i], taken[column.Fold(name)] = name, true
			unmarked = n.give(pair{member.Number, name}) || unmarked
		}
	}
	return names, unmarked
}

// rivals reports whether two numbers are different fields of one message. Fields of different messages may share a
// column.
func (n Number) rivals(other Number) bool { return other.Message == n.Message && other != n }

func (n *Numbering) nameFor(member Member, taken map[string]bool) string {
	settled := func(name string) bool {
		return n.column(name) != nil || n.stored[pair{member.Number, column.Fold(name)}]
	}
	// A column that has the name and no number yet belongs to this field, as it did before tables stored numbers.
	owners := n.numbers[column.Fold(member.Name)]
	if (len(owners) == 0 || slices.Contains(owners, member.Number)) && settled(member.Name) {
		return member.Name
	}
	isTaken := func(name string) bool { return taken[column.Fold(name)] }
	known := slices.DeleteFunc(slices.Clone(n.names[member.Number]), isTaken)
	if len(known) > 0 {
		return known[max(slices.IndexFunc(known, settled), 0)]
	}
	name := member.Name
	for slices.ContainsFunc(n.numbers[column.Fold(name)], member.rivals) || name != member.Name && isTaken(name) {
		name = fmt.Sprintf("%s_%d", name, member.Field)
	}
	return name
}

// give assigns a name to a number, and reports whether that column exists and lacks the mark.
func (n *Numbering) give(p pair) (unmarked bool) {
	node := n.column(p.name)
	if p.Number == (Number{}) || n.table.frozen || node != nil && !n.table.lacks(node.ID, p.Number) {
		return false
	}
	n.add(p)
	if node != nil {
		p.name = node.Name
	}
	if n.given == nil {
		n.given = map[string][]Number{}
	}
	if name := column.Fold(p.name); !slices.Contains(n.given[name], p.Number) {
		n.given[name] = append(n.given[name], p.Number)
	}
	return node != nil
}
