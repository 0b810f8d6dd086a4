package spec

import "slices"

// Selection is what --topic and --table name, completed from the pipelines. Both lists are sorted. A list is empty
// when neither the flags nor the file say anything about it.
type Selection struct {
	// Topics is --topic, else the topics that feed --table, else every topic.
	Topics []string
	// Tables is --table, else the tables that Topics feed. It holds a dead-letter table only if --table names one.
	Tables []string
	// MoreTopics says that a regex selects topics too, and MoreTables that a template selects tables.
	// [Deployment.SelectedTopics] and [Deployment.SelectedTables] add them.
	MoreTopics, MoreTables bool
	// Branch is the branch of a table that no pipeline writes, or empty.
	Branch string
	// Archive is --archive, or empty.
	Archive string
}

// SelectedTopics completes the selection from the broker's topics.
func (d *Deployment) SelectedTopics(existing []string) []string {
	s := d.Selection
	topics := slices.Clone(s.Topics)
	for _, topic := range d.TopicsAmong(existing) {
		if s.MoreTopics && (s.MoreTables || slices.ContainsFunc(s.Tables, d.FeedsOf(topic))) {
			topics = append(topics, topic)
		}
	}
	return SortedSet(topics)
}

// SelectedTables completes the selection from the catalog's tables. It adds a table even if only its dead-letter table
// exists.
func (d *Deployment) SelectedTables(existing []string) []string {
	s := d.Selection
	var tests []func(string) bool
	for _, topic := range s.Topics {
		tests = append(tests, d.FeedsOf(topic))
	}
	for _, p := range d.Pipelines {
		if s.MoreTopics && p.TopicRegex != nil {
			tests = append(tests, p.TablePattern().MatchString)
		}
	}
	tables := slices.Clone(s.Tables)
	for _, table := range existing {
		main := d.MainTable(table)
		if s.MoreTables && !d.IsUnroutedTable(table) &&
			slices.ContainsFunc(tests, func(test func(string) bool) bool { return test(main) }) {
			tables = append(tables, main)
		}
	}
	return SortedSet(tables)
}

// UnroutedTables lists the tables to which the selected topics' pipelines send records that have no table.
func (d *Deployment) UnroutedTables() []string {
	var tables []string
	for _, p := range d.Pipelines {
		selected := d.Selection.MoreTopics ||
			slices.ContainsFunc(d.Selection.Topics, func(topic string) bool { return d.Reads(p, topic) })
		if selected && p.DeadLetters.Unrouted != "" {
			tables = append(tables, p.DeadLetters.Unrouted)
		}
	}
	return SortedSet(tables)
}
