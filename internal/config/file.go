package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

// The length is checked apart, since a counted repeat of all letters takes megabytes to compile.
var pipelineName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// file is a settings file, sorted into keys. Its values are still as they were written.
type file struct {
	document
	base      string
	top       layer
	overrides []namedLayer
	pipelines []namedLayer
}

type namedLayer struct {
	name string
	at   origin
	layer
	overrides []namedLayer
}

// section is a place in the file.
type section struct {
	// prefix is empty or ends in a dot.
	prefix     string
	inPipeline bool
	into       layer
	// overrides receives the per-table sections under the overrides key. inTable is set within such a section.
	overrides *[]namedLayer
	inTable   bool
}

// readFile reports false if the file is too broken for its keys to be validated.
func readFile(path string, found problems) (*file, bool) {
	f := &file{document: document{path: path, problems: found}, top: layer{}}
	if path == "" {
		return f, true
	}
	text, err := readText(path)
	if err == nil {
		f.base, err = filepath.Abs(filepath.Dir(path))
	}
	if err != nil {
		found.add(origin{source: path}, "cannot read the settings file: %v", err)
		return f, false
	}
	return f, f.read(text)
}

func (f *file) read(text []byte) bool {
	before := len(f.problems)
	root := f.parse(text)
	if root == nil {
		return len(f.problems) == before
	}
	if root.Kind != yaml.MappingNode {
		f.problems.add(f.at(root), "the file must be YAML with lines of key: value, such as group: clicks")
		return false
	}
	f.readSection(section{into: f.top, overrides: &f.overrides}, root)
	return true
}

func (f *file) readSection(s section, mapping *yaml.Node) {
	for _, e := range f.entries(mapping, 0) {
		path := s.prefix + e.name
		k, isKey := keyNamed(path)
		switch {
		case !slices.Contains(s.names(), e.name):
			f.problems.add(e.at, "unknown key %s; %s", quoteKey(path), s.advise(e.name))
		case path == pipelinesKey:
			f.readPipelines(e)
		case path == overridesKey:
			*s.overrides = f.readOverrides(e)
		case isNull(e.value) && !slices.Contains(k.Choices, strings.ToLower(e.value.Value)):
			for _, cleared := range keysUnder(path) {
				s.into[cleared.Name] = setting{at: e.at, null: true}
			}
		case e.value.Kind == yaml.MappingNode && k.Name != path:
			inner := s
			inner.prefix = path + "."
			f.readSection(inner, e.value)
		case isKey:
			written := f.readValue(path, k.Shape, e)
			written.null = false // Here null is one of the key's choices.
			s.into[k.Name] = written
		default:
			f.problems.add(e.at, "%s is a section; under it, set %s",
				path, strings.Join(section{prefix: path + "."}.names(), ", "))
		}
	}
}

func (f *file) readPipelines(all entry) {
	if isNull(all.value) {
		return
	}
	if all.value.Kind != yaml.MappingNode {
		f.problems.add(all.at, "pipelines must give each pipeline a name, "+
			"such as pipelines: {clicks: {topic: clicks, table: web.clicks}}")
		return
	}
	for _, e := range f.entries(all.value, 0) {
		switch {
		case !pipelineName.MatchString(e.name) || utf8.RuneCountInString(e.name) > 100:
			f.problems.add(e.at, "%s is not a pipeline name; use up to 100 letters, digits, '.', '_' and '-'",
				quoteKey(e.name))
		case e.value.Kind != yaml.MappingNode:
			f.problems.add(e.at, "pipeline %s needs keys indented under it, at least topic and table", e.name)
		default:
			pipeline := namedLayer{name: e.name, at: e.at, layer: layer{}}
			f.readSection(section{inPipeline: true, into: pipeline.layer, overrides: &pipeline.overrides}, e.value)
			f.pipelines = append(f.pipelines, pipeline)
		}
	}
}

func (f *file) readOverrides(all entry) (tables []namedLayer) {
	if isNull(all.value) {
		return nil
	}
	if all.value.Kind != yaml.MappingNode {
		f.problems.add(all.at, "overrides must name each table, "+
			"such as overrides: {web.clicks: {partition-by: day(ts)}}")
		return nil
	}
	for _, e := range f.entries(all.value, 0) {
		if _, err := spec.ParseTable(e.name); err != nil {
			f.problems.add(e.at, "overrides: %v", err)
		} else if e.value.Kind != yaml.MappingNode {
			f.problems.add(e.at, "overrides: table %s needs keys indented under it", e.name)
		} else {
			table := namedLayer{name: e.name, at: e.at, layer: layer{}}
			f.readSection(section{inPipeline: true, inTable: true, into: table.layer}, e.value)
			tables = append(tables, table)
		}
	}
	return tables
}

// readValue takes scalars as they are written, so that "007" and "no" stay text.
func (f *file) readValue(path string, shape Shape, e entry) setting {
	s := setting{at: e.at, base: f.base, null: isNull(e.value)}
	refuse := func(reason string) setting {
		f.problems.add(e.at, "%s %s", path, reason)
		return setting{at: e.at, refused: true}
	}
	switch {
	case shape == ShapeMap && e.value.Kind != yaml.MappingNode:
		return refuse("must be a mapping, with lines of name: value under it")
	case shape == ShapeMap:
		s.entries = map[string]setting{}
		for _, inner := range f.entries(e.value, 0) {
			s.entries[inner.name] = f.readValue(path+": "+quoteKey(inner.name), ShapeText, inner)
		}
		return s
	case shape != ShapeList && e.value.Kind != yaml.ScalarNode:
		return refuse("takes one value, not a list or a mapping; quote a value that starts with [ or {")
	}
	var texts []string
	for _, item := range itemsOf(e.value) {
		item = follow(item)
		switch {
		case item.Kind != yaml.ScalarNode:
			return refuse("takes a list of plain values; quote one that holds ': ' or starts with [ or {")
		case !strings.HasPrefix(item.ShortTag(), "!!") || item.ShortTag() == "!!binary":
			return refuse("has a YAML tag, which means nothing here; quote a value that starts with !")
		}
		texts = append(texts, item.Value)
	}
	// YAML cuts an unquoted [bucket(16,id)] at its comma. Joining the items undoes that.
	s.text = strings.Join(texts, ",")
	return s
}

// names lists what may be written in the section.
func (s section) names() []string {
	var names []string
	for _, k := range keys {
		rest, inside := strings.CutPrefix(k.Name, s.prefix)
		name, _, _ := strings.Cut(rest, ".")
		if inside && (k.PerPipeline || !s.inPipeline) && (k.PerTable || !s.inTable) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if s.prefix == "" && !s.inTable {
		names = append(names, overridesKey)
	}
	if s.prefix == "" && !s.inPipeline {
		names = append(names, pipelinesKey)
	}
	return names
}

// advise finds the key that the user meant: a misspelt key of this section, or a key that belongs elsewhere.
func (s section) advise(name string) string {
	if remedy := spaceRemedy(name); remedy != "" {
		return remedy
	}
	if strings.Contains(name, ":") {
		return "put a space after the colon"
	}
	if s.inTable && slices.Contains(section{prefix: s.prefix, inPipeline: true}.names(), name) {
		return "it applies to the whole pipeline, so move it out of overrides"
	}
	if s.inPipeline && s.prefix == "" && slices.Contains(section{}.names(), name) {
		return "it applies to the whole group, so move it to the top level"
	}
	var paths, leaves []string
	for _, k := range keys {
		paths = append(paths, k.Name)
		leaves = append(leaves, k.leaf())
	}
	flattened := strings.NewReplacer("-", ".", "_", ".")
	for i, path := range paths {
		if flattened.Replace(path) == flattened.Replace(s.prefix+name) && path != s.prefix+leaves[i] {
			return "write it as " + nested(path)
		}
	}
	if i := slices.Index(leaves, suggest.Nearest(name, leaves)); i >= 0 && suggest.Nearest(name, s.names()) == "" {
		return "did you mean " + nested(paths[i]) + "?"
	}
	return advise(name, s.names())
}

// nested spells a key as the file does.
func nested(path string) string {
	return strings.ReplaceAll(path, ".", ": {") + ": ..." + strings.Repeat("}", strings.Count(path, "."))
}
