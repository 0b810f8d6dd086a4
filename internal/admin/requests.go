package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
)

const (
	// resendInterval repeats a request that has had no answer, in case it was lost with the control topic.
	resendInterval = 5 * time.Second
	// flushTimeout bounds the wait for the round that commits what workers hold.
	flushTimeout = 10 * time.Second
)

// reply is what an event means for a request.
type reply int

const (
	unrelated reply = iota
	// accepted means that the answer will follow, so the request is sent again only to a new leader.
	accepted
	answered
)

// request sends an event, and sends it again to each new leader until it is answered, since a request ends with the
// term in which it was heard.
func (s *Session) request(
	ctx context.Context, build func(epoch int64) control.Event, judge func(control.Event) reply,
) error {
	var sentTo int64
	var sentAt time.Time
	progress := unrelated
	err := s.Until(ctx, func(event control.Event) bool {
		progress = max(progress, judge(event))
		epoch := s.state.epoch
		overdue := progress == unrelated && time.Since(sentAt) > resendInterval
		if progress != answered && epoch != 0 && (epoch != sentTo || overdue) {
			sentTo, sentAt = epoch, time.Now()
			s.link.Send(build(epoch), func(error) {})
		}
		return progress == answered
	})
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted") // A bare cancellation would be printed without the rest of the message.
	}
	return err
}

// Upkeep has the leader take a table through all of upkeep. It is safe to repeat.
func (s *Session) Upkeep(ctx context.Context, request control.UpkeepRequest) (result control.UpkeepResult, err error) {
	build := func(int64) control.Event { return new(request) }
	err = s.request(ctx, build, func(event control.Event) reply {
		if answer, ok := event.(*control.UpkeepResult); ok && answer.ID == request.ID {
			result = *answer
			return answered
		}
		return unrelated
	})
	return result, err
}

// Move has the leader replay, skip or restart a topic. It fills in the request's epoch.
// The error says whether the move may still happen.
func (s *Session) Move(ctx context.Context, request control.MoveRequest) error {
	if err := s.flush(ctx); err != nil {
		return fmt.Errorf("nothing was changed: waiting for a coordinator: %w", err)
	}
	build := func(epoch int64) control.Event {
		request.Epoch = epoch
		return new(request)
	}
	decided, refusal, logged := false, "", ""
	err := s.request(ctx, build, func(event control.Event) reply {
		switch event := event.(type) {
		case *control.Heartbeat:
			// A stop is what the move is meant to end. Any other problem of the topic's tables may be holding the move
			// up.
			i := slices.IndexFunc(event.Problems, func(p control.Problem) bool {
				return !p.Stop && !p.Benign && slices.Contains(p.Topics, request.Topic)
			})
			if i >= 0 && event.Problems[i].String() != logged {
				logged = event.Problems[i].String()
				s.client.Log.Warn().Str("error", logged).Msg("the change is held up; still waiting")
			}
		case *control.Moving:
			if event.Move.ID == request.ID {
				decided = true
				return accepted
			}
		case *control.MoveResult:
			if event.ID == request.ID && !event.Stale {
				refusal = event.Refusal
				return answered
			}
		}
		return unrelated
	})
	switch topic := request.Topic; {
	case err != nil && decided && request.Worker != "":
		return fmt.Errorf("the replay of topic %s is decided; a coordinator and a worker of this release will "+
			"finish it, and so will this command if you repeat it; stopped waiting: %w", topic, err)
	case err != nil && decided:
		return fmt.Errorf("the change to topic %s is decided, and any coordinator will finish it; stopped waiting: %w",
			topic, err)
	case err != nil:
		return fmt.Errorf("the change to topic %s may yet be made, so check `icefence offsets`; stopped waiting: %w",
			topic, err)
	case refusal != "" && decided:
		return fmt.Errorf("topic %s: %s", topic, refusal)
	case refusal != "":
		return fmt.Errorf("the coordinator refused to change topic %s: %s", topic, refusal)
	}
	return nil
}

// flush waits for a leader, and has it commit what workers hold.
// A move makes workers discard those records, and Kafka may no longer have them.
func (s *Session) flush(ctx context.Context) error {
	if err := s.Until(ctx, func(control.Event) bool { return s.state.epoch != 0 }); err != nil {
		return err
	}
	s.link.Send(&control.Commit{}, func(error) {})
	started, deadline := "", time.Now().Add(flushTimeout)
	return s.Until(ctx, func(event control.Event) bool {
		switch event := event.(type) {
		case *control.RoundStarted:
			started = event.Round
		case *control.Committed:
			if event.Round == started {
				return true
			}
		}
		return s.stopStandIn != nil || time.Now().After(deadline)
	})
}
