package preview

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
)

// Stop is where a topic would stop under `dead-letters: stop`.
type Stop struct {
	Topic string
	// At holds each partition's first record that does not fit.
	At control.Offsets
	// Keyed says that such a record is for a keyed table.
	Keyed bool
}

// Unwritten tells which of a result's dead letters a real run would not write: it returns the topics that they would
// stop, and counts those that it would drop.
func (r Result) Unwritten(cfg *spec.Deployment) (stops []Stop, dropped int64) {
	byTopic := map[string]Stop{}
	for _, group := range r.DeadLetters {
		switch settings := group.Settings(cfg); settings.DeadLetters.To {
		case spec.DeadLettersDrop:
			dropped += group.Count
		case spec.DeadLettersStop:
			stop, found := byTopic[group.Topic]
			if !found {
				stop = Stop{Topic: group.Topic, At: control.Offsets{}}
			}
			for partition, offset := range group.From {
				if first, has := stop.At[partition]; !has || offset < first {
					stop.At[partition] = offset
				}
			}
			stop.Keyed = stop.Keyed || cfg.IsKeyed(group.Table)
			byTopic[group.Topic] = stop
		}
	}
	for _, stop := range order.Of(byTopic) {
		stops = append(stops, stop)
	}
	return stops, dropped
}
