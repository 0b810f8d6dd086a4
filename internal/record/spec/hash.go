package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// RoutingOf hashes the rules that choose the tables of topic's records. Tables store it, so its form must not change.
func (d *Deployment) RoutingOf(topic string) string {
	var rules []string
	for _, pipeline := range d.PipelinesOf(topic) {
		rules = append(rules, pipeline.routingOf(topic))
	}
	slices.Sort(rules)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", rules))
	return hex.EncodeToString(sum[:8])
}

// routingOf includes only what the pipeline uses, so that a new key leaves the hashes of older settings alone.
func (p Pipeline) routingOf(topic string) string {
	template := p.TemplateFor(topic)
	rule := "table=" + template.String()
	if p.Archives() {
		rule = "archive=" + p.Archive.Of(topic)
	}
	if p.Tombstones == TombstonesKeep {
		rule += " tombstones=keep"
	}
	for _, own := range p.WithOverrides() {
		if own.Keyed() {
			rule += fmt.Sprintf(" key=%q order=%q mirror=%s deletes=%s tombstones-delete=%t",
				SortedSet(slices.Clone(own.Key)), own.Order, own.Mirror, own.DeletesTemplate(),
				own.DeletesByTombstone())
		}
	}
	if p.When != "" || p.DropIf != "" || len(template.Fields) > 0 {
		rule += fmt.Sprintf(" when=%q drop-if=%q format=%s key-format=%s message=%s unrouted=%s",
			p.When, p.DropIf, p.Format, p.KeyFormat, p.Schema.Message, p.DeadLetters.Unrouted)
	}
	if len(template.Fields) > 0 {
		rule += fmt.Sprintf(" create=%t tables=%d", p.Create, p.Limits.Tables)
		for _, table := range slices.Sorted(maps.Keys(p.Overrides)) {
			if own := p.Overrides[table]; own.Create != p.Create {
				rule += " except=" + table
			}
		}
	}
	return rule
}

// HashOf hashes the settings that decide what a topic's records become. Processes compare it, and never store it.
func (d *Deployment) HashOf(topic string) string {
	var rules []string
	for _, p := range d.PipelinesOf(topic) {
		rule, _ := json.Marshal(p.shared()) // It holds only plain data.
		rules = append(rules, string(rule))
	}
	slices.Sort(rules)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", rules))
	return hex.EncodeToString(sum[:8])
}

// shared returns the pipeline without the settings that may differ between machines, or that no worker uses.
func (p Pipeline) shared() Pipeline {
	p.Name, p.Topics, p.TopicRegex, p.TopicExclude, p.Start = "", nil, nil, nil, Start{}
	p.SchemaRegistry, p.Schema.File, p.StaleAfter, p.DeadLetters.UnhealthyAbove = SchemaRegistry{}, "", 0, 0
	p.Upkeep, p.Archive.Overwrite = Upkeep{}, false
	p.Connector = Connector{}
	if p.Archives() {
		// Unset values are hashed as these defaults, so that workers of all releases agree.
		p.Archive.Encoding = cmp.Or(p.Archive.Encoding, EncodingValues)
		p.Tombstones = cmp.Or(p.Tombstones, TombstonesSkip)
	}
	overrides := map[string]Pipeline{}
	for table, own := range p.Overrides {
		overrides[table] = own.shared()
	}
	p.Overrides = overrides
	return p
}
