package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

// draft is a pipeline that is being validated, with the layers that it came from.
type draft struct {
	spec.Pipeline
	at     origin
	layers stack
}

// originOf falls back on the pipeline's own line for a key that is at its default.
func (p draft) originOf(name string) origin { return cmp.Or(p.layers.originOf(name), p.at) }

func (l *loader) loadPipelines(f *file) {
	// The top level is resolved even if every pipeline overrides it, so that its faults are not hidden.
	top := l.resolvePipeline("default", origin{}, l.given)
	var pipelines []draft
	if len(f.pipelines) == 0 {
		pipelines = l.onlyPipeline(top, f)
	} else {
		pipelines = l.namedPipelines(f)
	}
	for _, p := range pipelines {
		l.checkArchive(&p)
		l.checkKeyed(&p, false)
		l.checkSource(&p)
		l.cfg.Pipelines = append(l.cfg.Pipelines, p.Pipeline)
	}
	slices.SortFunc(l.cfg.Pipelines, func(a, b spec.Pipeline) int { return strings.Compare(a.Name, b.Name) })
	l.checkTopics(pipelines)
	l.checkTables(pipelines)

	var topics []string
	var table string
	if l.given.has("topic") && (top.TopicRegex == nil || l.isSelector("topic")) {
		topics = top.Topics
	}
	if l.given.has("table") && !top.IsTemplate() {
		table = top.Table
	}
	if l.given.has("branch") {
		l.cfg.Selection.Branch = top.Branch
	}
	l.cfg.Selection.Archive = top.Archive.URL
	l.selectAmongPipelines(topics, table)
}

// isSelector reports whether a flag gives the key to a command that runs no pipelines.
func (l *loader) isSelector(name string) bool {
	return !l.needs(NeedPipelines) && l.given[:1].has(name)
}

func (l *loader) resolvePipeline(name string, at origin, layers stack) draft {
	p := draft{spec.Pipeline{Name: name}, at, layers}
	l.resolveAll(keysWhere(func(k key) bool { return k.PerPipeline }), layers, &p.Pipeline)
	if layers.has("topic-regex") && !layers.has("topic") {
		p.Topics = nil // Discard the command's default.
	}
	if l.File == "" && !l.needs(NeedPipelines) && !layers.has("branch") {
		p.Branch = "" // Without a file, the group's branch is unknown.
	}
	if group := spec.Fold(l.cfg.Group); p.DeadLetters.Unrouted == "" && group != "" {
		p.DeadLetters.Unrouted = spec.DeadLetterTable("icefence." + group[:min(len(group), spec.MaxNameLength/2)])
	}
	completeArchive(&p)
	completeKeyed(&p)
	l.completeVendor(&p)
	return p
}

func (l *loader) addOverrides(p *draft, overrides []namedLayer) {
	for _, written := range overrides {
		if p.Archives() {
			l.problems.add(written.at, "overrides are for tables, and this pipeline has an archive; leave them out")
			return
		}
		if p.Table != "" && !p.TablePattern().MatchString(written.name) && !l.isSelector("table") {
			l.problems.add(written.at, "overrides: table %s never gives %s; what a template fills in is lower case, "+
				"with _ for other signs", p.Table, suggest.Quote(written.name))
		}
		for _, name := range []string{"drop-if", "tombstones"} {
			if s, ok := written.layer[name]; ok && p.NamedByRecords() {
				l.reject(name, s.at, "it applies before a record names its table, so set it for the whole pipeline")
			}
		}
		own := l.resolvePipeline(p.Name, written.at, slices.Concat(stack{written.layer}, p.layers))
		own.Topics, own.KeyFormat = p.Topics, p.KeyFormat
		if own.Keyed() != p.Keyed() && p.NamedByRecords() {
			l.problems.add(written.at, "overrides: records name the tables of %s, so all or none must be keyed; "+
				"set key or mirror for the whole pipeline", p.Table)
		}
		l.checkKeyed(&own, true)
		l.checkKeyUse(&own, "drop-if", own.DropIf)
		if p.Overrides == nil {
			p.Overrides = map[string]spec.Pipeline{}
		}
		p.Overrides[written.name] = own.Pipeline
	}
}

// onlyPipeline makes the top level the one pipeline, if it is complete.
func (l *loader) onlyPipeline(top draft, f *file) []draft {
	if l.needs(NeedPipelines) {
		l.require("topic", len(top.Topics) == 0 && !l.given.has("topic-regex"), l.given)
		if lacking := top.Table == "" && !l.given.has("archive.url"); lacking && !l.given.has("table") {
			table, _ := keyNamed("table")
			l.problems.add(origin{}, "table is not set; give %s, or --archive URL for plain objects, "+
				"which need no catalog", table.spellings())
		} else {
			l.require("table", lacking, l.given)
		}
	} else {
		l.restoreSelectedFrom(&top)
	}
	l.addOverrides(&top, f.overrides)
	if len(top.Topics) == 0 && top.TopicRegex == nil || top.Table == "" && !top.Archives() {
		return nil
	}
	return []draft{top}
}

// restoreSelectedFrom restores the configured table or regex when --table or --topic only selects from what it matches,
// so that the flag does not replace it.
func (l *loader) restoreSelectedFrom(top *draft) {
	for i := 1; i < len(l.given); i++ {
		written, ok := l.given[i:].find("table")
		table, err := l.env.substitute(written.text, written.base)
		below := top.Pipeline
		below.Table = strings.TrimSpace(table)
		if _, invalid := spec.ParseTemplate(below.Table); ok && err == nil && invalid == nil &&
			below.Covers(top.Table) {
			top.Table = below.Table
		}
	}
	if top.TopicRegex != nil && l.isSelector("topic") {
		top.Topics = l.resolvePipeline(top.Name, top.at, l.given[1:]).Topics
	}
}

func (l *loader) namedPipelines(f *file) []draft {
	misplaced := stack{f.top}
	if l.needs(NeedPipelines) {
		misplaced = l.given
	}
	// In a command that selects, the flags' topic and table must not reach the pipelines as defaults.
	noRoute := layer{}
	for _, k := range keysWhere(func(k key) bool { return k.route }) {
		if s, ok := misplaced.find(k.Name); ok {
			l.reject(k.Name, s.at, "cannot be set for all pipelines; set it in each one under pipelines in %s", f.path)
		}
		noRoute[k.Name] = setting{null: true}
	}
	if len(f.overrides) > 0 {
		l.problems.add(f.overrides[0].at,
			"overrides cannot be set for all pipelines; move them into the pipeline that writes the table")
	}
	var pipelines []draft
	for _, written := range f.pipelines {
		own := stack{written.layer}
		hasSource := own.has("topic") || own.has("topic-regex")
		if !hasSource {
			l.problems.add(written.at, "pipeline %s has no topic", written.name)
		}
		hasDestination := own.has("table") || own.has("archive.url")
		if !hasDestination {
			l.problems.add(written.at, "pipeline %s has no table or archive", written.name)
		}
		p := l.resolvePipeline(written.name, written.at, slices.Concat(stack{written.layer, noRoute}, l.given))
		if hasSource && hasDestination {
			l.require("topic", len(p.Topics) == 0 && !own.has("topic-regex"), p.layers)
			l.addOverrides(&p, written.overrides)
			pipelines = append(pipelines, p)
		}
	}
	return pipelines
}
