package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

// checkSource validates how one pipeline finds and decodes its records.
func (l *loader) checkSource(p *draft) {
	for _, written := range spec.Placeholder.FindAllString(p.Table, -1) {
		field, group, _ := spec.ParsePlaceholder(written)
		switch {
		case group > 0 && p.TopicRegex == nil && p.layers.has("topic-regex"): // The regex was refused.
		case group > 0 && (p.TopicRegex == nil || group > p.TopicRegex.NumSubexp()):
			l.rejectIn(p, "table", "%s needs a topic-regex with at least %d groups in ( )", written, group)
		case field.Root == expr.Key && len(field.Path) > 0 && p.KeyFormat == spec.FormatRaw:
			l.rejectIn(p, "table", "%s names a field of the key, but key-format is raw; set key-format, or use {key}",
				written)
		}
	}
	for _, topic := range p.Topics {
		if template := p.TemplateFor(topic); p.IsTemplate() {
			if _, err := template.Fill(slices.Repeat([]string{"x"}, len(template.Fields))...); err != nil {
				l.rejectIn(p, "table", "for topic %s, %v", suggest.Quote(topic), err)
			}
		}
		if slices.Contains(p.TopicExclude, topic) && !l.isSelector("topic") {
			l.rejectIn(p, "topic-exclude", "%s is also listed in topic; keep one", suggest.Quote(topic))
		}
	}
	for _, clash := range l.cfg.ClashesIn(p.Pipeline, p.Topics) {
		l.rejectIn(p, "table", "%s", clash)
	}
	for _, rule := range [][2]string{{"when", p.When}, {"drop-if", p.DropIf}} {
		l.checkKeyUse(p, rule[0], rule[1])
	}
	for _, from := range slices.Sorted(maps.Keys(p.Columns.Copy)) {
		if strings.HasPrefix(from, expr.Key+".") && p.KeyFormat == spec.FormatRaw {
			l.rejectIn(p, "columns.copy",
				"%s is a field of the key, but key-format is raw; set key-format, such as json", suggest.Quote(from))
		}
	}
	if l.needs(NeedPipelines) {
		l.checkFormats(p)
		l.checkLeftOut(p)
		l.checkVendor(p)
	}
}

func (l *loader) checkKeyUse(p *draft, name, expression string) {
	if expression == "" || p.KeyFormat != spec.FormatRaw {
		return
	}
	program, err := expr.Compile(expression)
	insideKey := func(f expr.Field) bool { return f.Root == expr.Key && len(f.Path) > 0 }
	if err == nil && slices.ContainsFunc(program.Fields, insideKey) {
		l.rejectIn(p, name, "it names a field of the key, but key-format is raw; set key-format, such as json")
	}
}

func (l *loader) checkFormats(p *draft) {
	hasRegistry := p.layers.has("schema-registry.url")
	takesFile := p.Format == spec.FormatAvro || p.Format == spec.FormatProtobuf
	// For JSON in a Parquet archive, schema.file gives the columns and decodes nothing.
	givesColumns := p.Archive.Encoding == spec.EncodingParquet &&
		(p.Format == spec.FormatJSON || p.Format == spec.FormatConnectJSON)
	switch {
	case takesFile && !hasRegistry && !p.layers.has("schema.file"):
		l.rejectIn(p, "format", "%s needs a schema; give --schema-registry URL or --schema-file FILE", p.Format)
	case p.Format == spec.FormatJSONSchema && !hasRegistry:
		l.rejectIn(p, "format", "%s needs a schema registry; give --schema-registry URL", p.Format)
	case !takesFile && !givesColumns && p.Schema.File != "":
		l.rejectIn(p, "schema.file", "a schema file is for format avro or protobuf, "+
			"or for JSON in a Parquet archive, and format is %s", p.Format)
	case p.Schema.Message != "" && (p.Format != spec.FormatProtobuf || !p.layers.has("schema.file")):
		l.rejectIn(p, "schema.message",
			"it chooses a message in schema.file, for format protobuf; set both, or leave it out")
	}
	if slices.Contains([]string{spec.FormatAvro, spec.FormatProtobuf, spec.FormatJSONSchema}, p.KeyFormat) &&
		!hasRegistry {
		l.rejectIn(p, "key-format", "%s keys need a schema registry; give --schema-registry URL", p.KeyFormat)
	}
}

func (l *loader) checkTopics(pipelines []draft) {
	readers := map[string]draft{}
	routes := map[[2]string]draft{}
	named := l.cfg.Topics()
	for _, p := range pipelines {
		for _, topic := range named {
			if !l.cfg.Reads(p.Pipeline, topic) {
				continue
			}
			if topic == l.cfg.ControlTopic {
				l.rejectIn(p, "topic", "%s is the control topic; read another topic, or change control-topic",
					suggest.Quote(topic))
			}
			if first, ok := readers[topic]; !ok {
				readers[topic] = p
			} else if first.Archives() || p.Archives() {
				l.problems.add(p.at, "%s", spec.SharedArchive(first.Pipeline, p.Pipeline, topic))
			} else if first.Start != p.Start {
				l.rejectIn(p, "start", "pipelines %s and %s share one read of %s, so they need the same start",
					first.Name, p.Name, suggest.Quote(topic))
			}
			table, fixed := p.TableOf(topic)
			if first, ok := routes[[2]string{topic, table}]; ok && fixed {
				l.problems.add(p.at, "pipelines %s and %s both take %s to %s, which would write each record twice; "+
					"keep one", first.Name, p.Name, suggest.Quote(topic), table)
			}
			routes[[2]string{topic, table}] = p
		}
	}
}

// checkTables compares the pipelines that write one table, or have one template.
func (l *loader) checkTables(pipelines []draft) {
	var all []draft
	for _, p := range pipelines {
		all = append(all, p)
		for _, table := range slices.Sorted(maps.Keys(p.Overrides)) {
			if own := (draft{p.For(table), p.at, p.layers}); table == p.Table {
				all[len(all)-1] = own
			} else {
				all = append(all, own)
			}
		}
	}
	writers := map[string]draft{}
	for _, p := range all {
		first, ok := writers[p.Table]
		differ := func(key string) {
			l.rejectIn(p, key, "pipelines %s and %s both write %s, so they need the same %s",
				first.Name, p.Name, p.Table, key)
		}
		switch {
		case p.Table == "":
		case !ok:
			writers[p.Table] = p
		case !slices.Equal(first.PartitionBy, p.PartitionBy):
			differ("partition-by")
		case !maps.Equal(first.Properties, p.Properties):
			differ("properties")
		case first.Branch != p.Branch:
			differ("branch")
		case !slices.Equal(spec.SortedSet(slices.Clone(first.Key)), spec.SortedSet(slices.Clone(p.Key))):
			differ("key")
		case first.Mirror != p.Mirror:
			differ("mirror")
		case first.Order != p.Order:
			differ("order")
		case p.Keyed() && first.DeletesTemplate() != p.DeletesTemplate():
			differ("deletes-table")
		}
	}
	l.checkDeletesTables(all, writers)
	for _, p := range all {
		if other, ok := writers[spec.DeadLetterTable(p.Table)]; ok && p.HasDeadLetterTable() {
			l.rejectIn(other, "table", "%s is the dead-letter table of %s; choose another name",
				suggest.Quote(other.Table), p.Table)
		}
		if other, ok := writers[p.DeadLetters.Unrouted]; ok {
			l.rejectIn(other, "table", "%s is also dead-letters.unrouted; choose another name",
				suggest.Quote(other.Table))
		}
		if other, ok := writers[spec.MainTable(p.DeadLetters.Unrouted)]; ok &&
			spec.IsDeadLetterTable(p.DeadLetters.Unrouted) {
			l.rejectIn(p, "dead-letters.unrouted", "%s is the dead-letter table of %s; choose another name",
				suggest.Quote(p.DeadLetters.Unrouted), other.Table)
		}
	}
}
