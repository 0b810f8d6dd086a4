package column

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// This file ties a column to a record's key that could not be its name. The column's comment has a mark with the key.
// The comment is part of the schema, so a column and its mark come in one commit, and all workers agree on them. Tables
// store these marks and names, so their form may never change.

const (
	// MaxNameBytes bounds the name of a new column.
	MaxNameBytes = 255
	// EmptyName stands for the empty key.
	EmptyName = "_empty"

	// keptKeyBytes is how much of a long key its short form keeps, and maxStemBytes leaves room for a number in a name.
	keptKeyBytes = 64
	maxStemBytes = 240
)

// Mark is a kind of mark that holds a text.
type Mark string

// KeyMark holds the key that a column stands for. AliasMark holds another name of the Avro field that fills it.
const (
	KeyMark   Mark = "key"
	AliasMark Mark = "alias"
)

var marks = regexp.MustCompile(`\[icefence (key|alias) v1 ("(?:[^"\\[]|\\[^[])*")\]`)

// Add returns a comment with one more mark. It escapes brackets, so that no text can pass for another mark.
func (m Mark) Add(comment, text string) string {
	quoted, _ := json.Marshal(text) //nolint:errchkjson // A string always encodes.
	mark := fmt.Sprintf("[icefence %s v1 %s]", m, strings.ReplaceAll(string(quoted), "[", `\u005b`))
	return strings.TrimPrefix(comment+" "+mark, " ")
}

// In returns the texts of a comment's marks of this kind.
func (m Mark) In(comment string) (texts []string) {
	for _, found := range marks.FindAllStringSubmatch(comment, -1) {
		var text string
		if found[1] == string(m) && json.Unmarshal([]byte(found[2]), &text) == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// ShortKey returns a key as [Node.Key] holds it. A key that is too long for a name becomes its start and a hash.
func ShortKey(key string) string {
	if len(key) <= MaxNameBytes {
		return key
	}
	hash := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s_%x", start(key, keptKeyBytes), hash[:16])
}

func start(text string, size int) string { return strings.ToValidUTF8(text[:min(len(text), size)], "") }

// MadeName returns the nth name, counting from 1, to try for a short key that cannot be its column's name.
func MadeName(key string, n int) string {
	stem := start(strings.ReplaceAll(key, ".", "_"), maxStemBytes)
	if key == "" {
		stem = EmptyName
	}
	if n == 1 {
		return stem
	}
	return fmt.Sprintf("%s_%d", stem, n)
}

var nameNumber = regexp.MustCompile(`^(_\d+)?$`)

// IsMadeName reports whether name is a [MadeName] of key, and not just the key in another case.
func IsMadeName(name, key string) bool {
	if name == key || Fold(name) == Fold(key) {
		return false
	}
	number, found := strings.CutPrefix(Fold(name), Fold(MadeName(key, 1)))
	return found && nameNumber.MatchString(number)
}

// HasMadeName reports whether icefence made up the column's name. A record's key of that name is another field.
func (n *Node) HasMadeName() bool { return IsMadeName(n.Name, n.Key) }

func (n *Node) readMarks(comment string) {
	if keys := KeyMark.In(comment); keys != nil && !n.Marked {
		n.Key, n.Marked = keys[0], true
	}
	for _, alias := range AliasMark.In(comment) {
		if !slices.Contains(n.Aliases, alias) {
			n.Aliases = append(n.Aliases, alias)
		}
	}
}

// MarkedField is a field of an earlier schema whose comment has marks.
type MarkedField struct {
	ID            int
	Path, Comment string
}

// Recall gives the columns the marks that their comments had in the table's earlier schemas, which come oldest first.
// A column also inherits the marks of a field that it has replaced under the same name.
// Recall returns the marked fields, newest first.
func (l *Layout) Recall(former []*iceberg.Schema) []MarkedField {
	var marked []MarkedField
	seen := map[MarkedField]bool{}
	var gather func(prefix string, fields []iceberg.NestedField)
	gather = func(prefix string, fields []iceberg.NestedField) {
		for _, field := range fields {
			if nested, ok := field.Type.(iceberg.NestedType); ok {
				gather(prefix+field.Name+".", nested.Fields())
			}
			if field.Doc == "" {
				continue
			}
			if was := (MarkedField{field.ID, prefix + field.Name, field.Doc}); !seen[was] {
				seen[was] = true
				if marks.MatchString(field.Doc) {
					marked = append(marked, was)
				}
			}
		}
	}
	for _, schema := range slices.Backward(former) {
		gather("", schema.Fields())
	}
	if marked == nil {
		return nil
	}
	byPath := map[string]*Node{}
	for _, node := range l.byID {
		byPath[node.Path] = node
	}
	for _, was := range marked {
		if node := l.byID[was.ID]; node != nil {
			node.readMarks(was.Comment)
		}
	}
	for _, was := range marked {
		if node := byPath[was.Path]; node != nil && l.byID[was.ID] == nil {
			node.readMarks(was.Comment)
		}
	}
	return marked
}

// Keyed returns the struct's field whose mark has exactly that key, or nil.
func (n *Node) Keyed(key string) *Node {
	key = ShortKey(key)
	for _, child := range n.Children {
		if child.Marked && child.Key == key {
			return child
		}
	}
	return nil
}

// Select returns the struct's field that a setting names, or nil. field finds a field by its name. A key selects its
// column too, unless an unmarked column has that name in some case: so a new key never changes what a setting means.
func (n *Node) Select(name string, field func(*Node, string) *Node) *Node {
	found := field(n, name)
	if strings.Contains(name, ".") || found != nil && (!found.Marked || found.Name == name) {
		return found
	}
	if keyed := n.Keyed(name); keyed != nil {
		return keyed
	}
	return found
}

// Find is [Node.Select] for a path through structs.
func (n *Node) Find(path []string, field func(*Node, string) *Node) *Node {
	if whole := n.Select(strings.Join(path, "."), field); whole != nil {
		return whole // A top-level name may hold dots.
	}
	for _, name := range path {
		if n == nil || n.Kind != Struct {
			return nil
		}
		n = n.Select(name, field)
	}
	return n
}

// Named returns the column that a path of the settings names, or nil.
func (l *Layout) Named(path string) *Node {
	return l.Root.Find(strings.Split(path, "."), (*Node).Field)
}

// Index finds the field of a struct that a record's key fills. F is a plan's form of a field.
type Index[F any] struct{ exact, folded map[string]*F }

// NewIndex takes the plan's fields in the order of the node's children, and the one that stands for dropped fields.
func NewIndex[F any](n *Node, fields []*F, dropped *F) Index[F] {
	x := Index[F]{exact: make(map[string]*F, len(fields)), folded: make(map[string]*F, len(fields))}
	// Each step overrides the steps before it.
	for i, child := range slices.Backward(n.Children) {
		x.folded[Fold(child.Key)] = fields[i]
	}
	for _, former := range slices.Backward(n.Former) {
		field := dropped
		if i := slices.Index(n.Children, former.Now); i >= 0 {
			field = fields[i]
		}
		x.exact[former.Key], x.folded[Fold(former.Key)] = field, field
	}
	for i, child := range slices.Backward(n.Children) {
		if !child.HasMadeName() {
			x.exact[child.Name], x.folded[Fold(child.Name)] = fields[i], fields[i]
		}
	}
	for i, child := range n.Children {
		if child.Marked {
			x.exact[child.Key] = fields[i]
		}
	}
	if n.tellsLettersApart() {
		maps.DeleteFunc(x.folded, func(key string, _ *F) bool { return len(key) == 1 })
	}
	return x
}

// tellsLettersApart reports whether a struct has columns for one letter in both cases, such as e and E. Its producer
// then means different things by q and Q too, even if no object has both. A table that makes names lower-case does not
// count, since its columns do not say which case they were made for.
func (n *Node) tellsLettersApart() bool {
	return slices.ContainsFunc(n.Children, func(capital *Node) bool {
		small := Fold(capital.Key)
		return len(small) == 1 && small != capital.Key && strings.HasPrefix(capital.Name, capital.Key) &&
			slices.ContainsFunc(n.Children, func(other *Node) bool { return other.Key == small })
	})
}

// Remove takes out a field that no record may fill.
func (x Index[F]) Remove(field *F) {
	for _, keys := range []map[string]*F{x.exact, x.folded} {
		maps.DeleteFunc(keys, func(_ string, other *F) bool { return other == field })
	}
}

// Find returns a key's field, or nil. exact is false if the key matches only without regard to case.
func (x Index[F]) Find(key string) (field *F, exact bool) {
	if field := x.exact[key]; field != nil {
		return field, true
	}
	if len(key) > MaxNameBytes {
		if field := x.exact[ShortKey(key)]; field != nil {
			return field, true
		}
	}
	return x.folded[Fold(key)], false
}

// FindBytes is [Index.Find] with no allocation, unless the key is long. It may grow scratch.
func (x Index[F]) FindBytes(key []byte, scratch *[]byte) *F {
	field := x.exact[string(key)]
	switch {
	case field != nil:
	case len(key) > MaxNameBytes:
		field, _ = x.Find(string(key))
	default:
		*scratch = AppendFolded((*scratch)[:0], key)
		field = x.folded[string(*scratch)]
	}
	return field
}
