package round

import (
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// archive is the [kind] of one topic's archive. Its objects land one by one, never change, and store no frontier.
type archive struct{ *destination }

func (a archive) String() string           { return "archive " + a.name }
func (archive) events() *DestinationEvents { return &ArchiveEvents }
func (archive) hasSnapshots() bool         { return false }
func (archive) complete(*commit)           {}

// reconcile removes nothing. A report whose objects are all published still gets its step, because a predecessor may
// have left the objects' staged copies behind.
func (archive) reconcile() {}

func (a archive) checkTopic(t *topic) error {
	if t.ready && (a.configured || a.awaitsReports()) {
		return a.clash(t, t.TopicID, nil)
	}
	return nil
}

// clash returns an error if the archive cannot take the records of the topic with that id from these offsets on.
func (a archive) clash(t *topic, id string, from control.Offsets) error {
	stored := a.stored(t)
	if clash := stored.Clash(a.name, id, from); clash != "" {
		return fmt.Errorf("%s; objects never change, so give the pipeline another `archive`", clash)
	}
	return nil
}

func (archive) take(c *commit, op *delivery) (ledger.Step, error) {
	t, state := op.topic, c.change.State
	progress := ledger.Topic{
		ClusterID: t.ClusterID, TopicID: t.TopicID, Generation: t.Generation, Ledger: state.Topics[t.name].Ledger,
	}
	unpublished, err := progress.TakeObjects(op.files.Objects, op.files.Starts)
	state.Topics[t.name] = progress
	c.files += len(unpublished)
	return ledger.Step{Publish: &ledger.Publish{Topic: t.name, Objects: unpublished}}, err
}

// admit only checks the move, since an archive has no place to record a move.
func (a archive) admit(m *move, decision *control.Move) error {
	switch {
	case decision.Kind == control.Replay && (a.configured || m.concerns(a.destination)):
		return fmt.Errorf("%s: %w", a, ledger.ErrArchiveReplay)
	case decision.Kind == control.Restart && a.configured:
		lowered := control.Offsets{}
		for partition, offset := range decision.To {
			if offset < decision.From[partition] {
				lowered[partition] = offset
			}
		}
		return a.clash(m.topic, decision.TopicID, lowered)
	}
	return nil
}

func (d *destination) isConfiguredArchive() bool { return d.configured && !d.kind.hasSnapshots() }

func (t *topic) archived() bool { return slices.ContainsFunc(t.settings.Tables, ledger.IsArchive) }

// decidable returns the accepted reports that may be decided now. That is all of them, unless a partition is moving
// into or out of an archive. The first report for the new destination then waits until the old destination has
// committed its own reports. If the old destination refused those reports later, the new destination's ledger would
// already be past their records, and the records would be in neither destination.
func (t *topic) decidable() []*report {
	owedTo := map[int32]string{}
	for i, r := range t.reports {
		if len(r.owed) == 0 {
			continue
		}
		place := "" // All tables count as one place.
		if len(r.Tables[0].Objects) > 0 {
			place = r.Tables[0].Table
		}
		for _, span := range r.spans {
			if before, owed := owedTo[span.Partition]; owed && before != place && !r.proposed {
				return t.reports[:i]
			}
			owedTo[span.Partition] = place
		}
	}
	return t.reports
}

// fillFromArchives gives each partition that has lost its offset the offset that the published objects show. If a
// decided report is half published, the frontier is lowered to the report's start, so that the report is finished and
// not read again.
func (t *topic) fillFromArchives(p ledger.Progress) {
	for _, d := range order.Of(t.destinations) {
		stored := d.stored(t)
		if !d.isConfiguredArchive() || !ledger.SameTopic(stored.TopicID, p.TopicID) {
			continue
		}
		filled := p.Fill(stored.Ledger)
		for _, r := range t.recalled {
			for _, span := range r.Ranges {
				if _, lost := slices.BinarySearch(filled, span.Partition); lost && p.Matches(r.TopicID, r.Generation) {
					p.Frontier[span.Partition] = min(p.Frontier[span.Partition], span.From)
				}
			}
		}
	}
}
