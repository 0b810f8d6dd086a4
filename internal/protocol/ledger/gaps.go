package ledger

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// A gap is a range of offsets that the frontier passed while the settings sent a table's topic elsewhere. Each list of
// gaps is sorted, and its spans do not touch.

// maxGaps bounds one partition's gaps. At the limit, the last gap grows to cover further ones.
const maxGaps = 8

// Between returns the offsets from one position up to another. A partition that from lacks starts at 0.
func Between(from, to control.Offsets) (spans []control.Span) {
	for partition, end := range order.Of(to) {
		if from[partition] < end {
			spans = append(spans, control.Span{Partition: partition, From: from[partition], To: end})
		}
	}
	return spans
}

// JoinGaps returns the union of two lists.
func JoinGaps(a, b []control.Span) (joined []control.Span) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b control.Span) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.From, b.From))
	})
	count := 0
	for _, span := range all {
		last := len(joined) - 1
		switch {
		case last < 0 || joined[last].Partition != span.Partition:
			joined, count = append(joined, span), 1
		case span.From <= joined[last].To || count == maxGaps:
			joined[last].To = max(joined[last].To, span.To)
		default:
			joined, count = append(joined, span), count+1
		}
	}
	return joined
}

// without returns the spans less the offsets of the cuts, which are of different partitions.
func without(spans []control.Span, cuts ...control.Span) (kept []control.Span) {
	if len(spans) == 0 {
		return nil
	}
	cutOf := make(map[int32]control.Span, len(cuts))
	for _, cut := range cuts {
		cutOf[cut.Partition] = cut
	}
	for _, span := range spans {
		cut, isCut := cutOf[span.Partition]
		if !isCut {
			kept = append(kept, span)
			continue
		}
		below, above := span, span
		below.To, above.From = min(span.To, cut.From), max(span.From, cut.To)
		for _, part := range []control.Span{below, above} {
			if part.From < part.To {
				kept = append(kept, part)
			}
		}
	}
	return kept
}

// onward returns, for each partition, all the offsets from its own on.
func onward(from control.Offsets) (spans []control.Span) {
	for partition, offset := range order.Of(from) {
		spans = append(spans, control.Span{Partition: partition, From: offset, To: math.MaxInt64})
	}
	return spans
}

// EndAbsence returns an absence as it stands once the table gets records again, from reach on. stored is the table's
// progress in the topic, and topicID is the topic's current id.
func EndAbsence(absence control.Absence, stored Topic, topicID string, reach control.Offsets) control.Absence {
	if !SameTopic(absence.TopicID, topicID) {
		// The topic was created again meanwhile, and the table has recorded where the new topic began.
		absence.Gaps = nil
		if absence.Since != nil {
			absence.Since = stored.Passed()
		}
	}
	if absence.Since != nil {
		absence.Gaps = JoinGaps(absence.Gaps, Between(absence.Since, reach))
	}
	return control.Absence{TopicID: topicID, Gaps: absence.Gaps}
}

// GapProblem names the offsets that a table or archive lacks, and the command that fills them.
func GapProblem(table, topic string, gaps []control.Span) control.Problem {
	var spans []string
	for _, gap := range gaps {
		spans = append(spans, fmt.Sprintf("%d:[%d,%d)", gap.Partition, gap.From, gap.To))
	}
	remedy := fmt.Sprintf("fill them with `icefence offsets replay --table %s --topic %s --from gaps`, "+
		"or accept the loss with `--from frontier`", table, topic)
	if IsArchive(table) {
		remedy = fmt.Sprintf("no object can be added between others, so archive the topic again under another "+
			"`archive` and `group`, or accept the loss with `icefence offsets restart --topic %s --from frontier`",
			topic)
	}
	return control.Problem{Table: table, Topics: []string{topic}, Benign: true, Gap: true, Message: status.Sentence(
		"it lacks offsets %s of topic %s, which passed while the settings sent that topic elsewhere; %s",
		status.List(spans), topic, remedy)}
}
