package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Topics lists every source topic that is given by name, sorted.
func (d *Deployment) Topics() []string {
	var topics []string
	for _, pipeline := range d.Pipelines {
		topics = append(topics, pipeline.Topics...)
	}
	return SortedSet(topics)
}

// HasTopicRegex reports whether the broker must be asked which topics there are.
func (d *Deployment) HasTopicRegex() bool {
	return slices.ContainsFunc(d.Pipelines, func(p Pipeline) bool { return p.TopicRegex != nil })
}

// TopicsAmong lists [Deployment.Topics] and those of the existing topics that a regex takes, sorted.
func (d *Deployment) TopicsAmong(existing []string) []string {
	topics := d.Topics()
	for _, topic := range existing {
		if slices.ContainsFunc(d.Pipelines, func(p Pipeline) bool { return d.Reads(p, topic) }) {
			topics = append(topics, topic)
		}
	}
	return SortedSet(topics)
}

// Reads reports whether p reads topic, by name or through its regex.
func (d *Deployment) Reads(p Pipeline, topic string) bool {
	// Kafka keeps names that start with two underscores for itself.
	return slices.Contains(p.Topics, topic) || p.TopicRegex != nil && p.TopicRegex.MatchString(topic) &&
		topic != d.ControlTopic && !strings.HasPrefix(topic, "__") && !slices.Contains(p.TopicExclude, topic)
}

// PipelinesOf returns the pipelines that read topic. If the topic alone determines a pipeline's table, the pipeline is
// returned with that table's settings.
func (d *Deployment) PipelinesOf(topic string) []Pipeline {
	var pipelines []Pipeline
	for _, p := range d.Pipelines {
		if !d.Reads(p, topic) {
			continue
		}
		if table, ok := p.TableOf(topic); ok {
			p = p.For(table)
		}
		pipelines = append(pipelines, p)
	}
	return pipelines
}

// TablesOf lists the tables that topic may feed whatever its records hold, dead-letter and deletes tables
// included, sorted.
func (d *Deployment) TablesOf(topic string) []string {
	var tables []string
	pipelines := slices.DeleteFunc(d.PipelinesOf(topic), Pipeline.Archives)
	selective := !slices.ContainsFunc(pipelines, func(p Pipeline) bool { return p.When == "" || p.Keyed() })
	for _, p := range pipelines {
		table, fixed := p.TableOf(topic)
		if fixed {
			tables = append(tables, table)
		}
		if fixed && p.HasDeadLetterTable() {
			tables = append(tables, DeadLetterTable(table))
		}
		if fixed && p.Keyed() {
			tables = append(tables, p.DeletesTable)
		}
		if (selective || !fixed) && p.DeadLetters.Unrouted != "" {
			tables = append(tables, p.DeadLetters.Unrouted)
		}
	}
	return SortedSet(tables)
}

// FeedsOf returns a test for the tables that records of topic may go to: [Deployment.TablesOf], and the tables that the
// records can name.
func (d *Deployment) FeedsOf(topic string) func(table string) bool {
	fixed := d.TablesOf(topic)
	var named []func(string) bool
	for _, p := range d.PipelinesOf(topic) {
		if template := p.TemplateFor(topic); len(template.Fields) > 0 {
			named = append(named, template.Pattern().MatchString)
		}
	}
	return func(table string) bool {
		return slices.Contains(fixed, table) ||
			slices.ContainsFunc(named, func(matches func(string) bool) bool { return matches(d.MainTable(table)) })
	}
}

// BranchOf returns the branch that a table's rows go to, or "" if the settings do not say.
func (d *Deployment) BranchOf(table string) string {
	if d.HoldsDeadLetters(table) || d.IsDeletesTable(table) {
		return MainBranch
	}
	if p, ok := d.writerOf(table); ok {
		return p.Branch
	}
	return d.Selection.Branch
}

// SettingsOf returns a table's settings, or the zero value if no pipeline writes it.
func (d *Deployment) SettingsOf(table string) Pipeline {
	p, _ := d.writerOf(table)
	return p
}

// writerOf returns a table's settings. A pipeline that names the table explicitly wins over one whose template can
// produce the name.
func (d *Deployment) writerOf(table string) (Pipeline, bool) {
	for _, p := range d.Pipelines {
		if _, overridden := p.Overrides[table]; overridden || p.Table == table {
			return p.For(table), true
		}
	}
	for _, p := range d.Pipelines {
		if p.IsTemplate() && p.TablePattern().MatchString(table) {
			return p, true
		}
	}
	return Pipeline{}, false
}

// Clashes explains, by topic, each case in which a template folds different topic names into one table name,
// a regex gives an archived topic a second pipeline, or a table has a name that a keyed table needs.
func (d *Deployment) Clashes(topics []string) map[string]string {
	clashes := map[string]string{}
	for _, p := range d.Pipelines {
		maps.Copy(clashes, d.ClashesIn(p, topics))
	}
	for _, topic := range topics {
		if readers := d.PipelinesOf(topic); len(readers) > 1 && slices.ContainsFunc(readers, Pipeline.Archives) {
			clashes[topic] = SharedArchive(readers[0], readers[1], topic)
		}
		if clash := d.keyedClash(topic); clash != "" {
			clashes[topic] = clash
		}
	}
	if _, archived := d.ArchiveOf(ArchiveStaging); archived && slices.Contains(topics, ArchiveStaging) {
		clashes[ArchiveStaging] = StagingClash
	}
	return clashes
}

// ClashesIn explains, by topic, where p's template gives different topics the same table.
func (d *Deployment) ClashesIn(p Pipeline, topics []string) map[string]string {
	clashes, first := map[string]string{}, map[string]string{}
	unfolded := func(topic string) string {
		return p.template(func(group int) (string, bool) { return "<" + p.groupOf(topic, group) + ">", true }).String()
	}
	for _, topic := range topics {
		if !p.IsTemplate() || !d.Reads(p, topic) {
			continue
		}
		table := p.TemplateFor(topic).String()
		if other, taken := first[table]; !taken {
			first[table] = topic
		} else if unfolded(other) != unfolded(topic) {
			clashes[topic] = fmt.Sprintf("topics %s and %s would share table %s, because %s gives both the same "+
				"name; give one a pipeline of its own, and add it to topic-exclude or take it out of topic",
				other, topic, table, p.Table)
			clashes[other] = clashes[topic]
		}
	}
	return clashes
}

// Covers reports whether any pipeline can write rows, dead letters or deletes to table.
func (d *Deployment) Covers(table string) bool {
	return slices.ContainsFunc(d.Pipelines, func(p Pipeline) bool { return p.Covers(table) })
}

// HasTemplate reports whether the catalog must be asked which of the pipelines' tables there are.
func (d *Deployment) HasTemplate() bool { return slices.ContainsFunc(d.Pipelines, Pipeline.IsTemplate) }

// Covers reports whether the pipeline can write rows, dead letters or deletes to table.
func (p Pipeline) Covers(table string) bool {
	pattern := p.TablePattern()
	_, deletes := p.KeyedTableOf(table)
	return deletes || table == p.DeadLetters.Unrouted || pattern.MatchString(table) ||
		pattern.MatchString(MainTable(table))
}

// SortedSet sorts names in place and removes duplicates.
func SortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
