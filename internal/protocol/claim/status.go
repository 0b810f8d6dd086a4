package claim

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// Status describes the worker as of its last step.
func (c *Core) Status() status.Worker {
	s := status.Worker{
		At: c.now, Name: c.cfg.Name, Leader: c.leader, Positions: map[string]control.Offsets{}, Records: c.records,
	}
	s.Joined = c.joined
	for name, topic := range order.Of(c.topics) {
		positions := make(control.Offsets, len(topic.partitions))
		s.Positions[name] = positions
		for id, p := range topic.partitions {
			if p.started {
				positions[id] = p.next
			} else {
				s.Waiting++
			}
		}
		s.Buffered, s.Uncommitted = s.Buffered+topic.buffered, s.Uncommitted+topic.uncommitted()
		if problem := c.problem(topic); problem != nil {
			s.Problems = append(s.Problems, *problem)
		}
		if topic.otherRouting && len(topic.partitions) > 0 {
			s.Problems = append(s.Problems, control.Problem{Topic: name, Message: status.OtherRouting})
		}
	}
	return s
}
