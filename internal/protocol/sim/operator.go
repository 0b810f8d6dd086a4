package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/round"
)

// operatorPatience is how long a command waits for its result.
const operatorPatience = 40 * time.Second

// operator is a person with `icefence offsets`, who does what the messages say.
type operator struct {
	*world
	// asked holds, by topic, the last request.
	asked map[string]*asking
	// results holds each answered request's refusal, which is empty for a success.
	results map[string]string
	// skips holds where each skip was asked to go, and decided holds every move that a coordinator has decided.
	skips   map[string]control.Offsets
	decided []*control.Move
	// upkeepResults holds the answer to each request for upkeep.
	upkeepResults map[string]*control.UpkeepResult
	// jobResults holds how each job has ended.
	jobResults map[string]*control.JobStatus
	// heeded is the last heartbeat that was acted on.
	heeded *control.Heartbeat
}

type asking struct {
	request *control.MoveRequest
	at      time.Duration
}

// ask sends a request with the epoch and generation that a command would find.
func (o *operator) ask(s *stream, kind control.MoveKind, to control.Offsets, tables []string) *control.MoveRequest {
	request := &control.MoveRequest{
		ID: o.newID("move"), Kind: kind, Topic: s.name, Epoch: o.broker.elected, To: to, Tables: tables,
	}
	for _, p := range s.topic.partitions {
		if p.mark != nil {
			request.Generation = max(request.Generation, p.mark.Generation)
		}
	}
	for _, t := range s.targets {
		stored, fed := t.state.Topics[s.name]
		request.Generation = max(request.Generation, stored.Generation)
		if fed && kind != control.Replay {
			request.Tables = append(request.Tables, t.name)
		}
	}
	if kind == control.Skip {
		o.skips[request.ID] = to
	}
	o.happen("an operator asks for a "+string(kind), describe(request))
	o.asked[s.name] = &asking{request, o.now}
	o.broker.append(request, nil)
	return request
}

func (o *operator) onResult(result *control.MoveResult) {
	if _, answered := o.results[result.ID]; !answered {
		o.results[result.ID] = result.Refusal
	}
	o.heeded = o.broker.heartbeat
	if result.Refusal != "" {
		o.reached["a move is refused"]++
		return
	}
	i := slices.IndexFunc(o.decided, func(move *control.Move) bool { return move.ID == result.ID })
	if i < 0 {
		o.fail("silent: %s succeeded without having been decided", result.ID)
		return
	}
	move := o.decided[i]
	o.reached["a "+string(move.Kind)+" is carried out"]++
	s := o.broker.streams[move.Topic]
	if o.asked[s.name].request.ID == move.ID && o.asked[s.name].request.Epoch < result.Epoch {
		o.reached["a successor finishes a move"]++
	}
	for _, t := range s.targets {
		// For a table that exists, landMove has already called oweAgain.
		if uuid, named := move.Tables[t.name]; named && uuid == "" && move.Kind == control.Replay && t.uuid == "" {
			s.oweAgain(t, move)
		}
	}
}

func (o *operator) waiting(s *stream) bool {
	last := o.asked[s.name]
	if last == nil {
		return false
	}
	_, answered := o.results[last.request.ID]
	return !answered && last.request.Epoch == o.broker.elected && o.now-last.at < operatorPatience
}

func (o *operator) lastRefusal(s *stream) string {
	if last := o.asked[s.name]; last != nil {
		return o.results[last.request.ID]
	}
	return ""
}

// heed deals with the stops in the leader's latest heartbeat.
func (o *operator) heed() {
	if o.broker.heartbeat == o.heeded {
		return
	}
	o.heeded = o.broker.heartbeat
	for _, problem := range o.heeded.Problems {
		if !problem.Stop {
			continue
		}
		t, s := o.catalog.byName[problem.Table], o.broker.streams[problem.Topic]
		if t != nil && t.deletes != nil && o.mendKeyed(t, problem.Message) {
			continue
		}
		if t != nil {
			s = pick(o.world, t.streams)
			for _, named := range t.streams {
				if strings.Contains(problem.Message, "--topic "+named.name) {
					s = named
				}
			}
		}
		switch refusal := o.lastRefusal(s); {
		case o.waiting(s):
		case strings.Contains(problem.Message+refusal, "offsets restart") || mentions(refusal, ledger.ErrNotReplayable):
			o.ask(s, control.Restart, nil, nil)
		case t == nil:
			o.skipLost(s)
		case mentions(refusal, round.ErrOwesCommits):
			o.replay(s, o.replayPoint(s, t), func(*table) bool { return true })
		default:
			o.replay(s, o.replayPoint(s, t), func(other *table) bool { return other.family() == t.family() })
		}
	}
}

// skipLost steps over what retention has taken.
func (o *operator) skipLost(s *stream) {
	to := control.Offsets{}
	for _, p := range s.topic.partitions {
		if p.mark != nil && p.mark.Offset < p.start {
			to[p.index] = p.start
		}
	}
	if len(to) > 0 {
		o.ask(s, control.Skip, to, nil)
	}
}

// replayPoint is one of `--from earliest`, `--from ledger` and `--from frontier`.
func (o *operator) replayPoint(s *stream, t *table) control.Offsets {
	to, choice := control.Offsets{}, o.random.IntN(4)
	if choice == 0 {
		return nil
	}
	for _, p := range s.topic.partitions {
		to[p.index] = p.start
		if choice == 1 && len(t.history) > 0 {
			to[p.index] = max(p.start, t.history[len(t.history)-1].state.Topics[s.name].Ledger[p.index])
		}
	}
	return to
}

// replay names the chosen tables, and with them every table whose rules differ between readings.
func (o *operator) replay(s *stream, to control.Offsets, chosen func(*table) bool) *control.MoveRequest {
	var tables []string
	for _, t := range s.targets {
		if chosen(t) || o.shift == reroute || (o.shift == mendSchema && t.family() == mendedTable) {
			tables = append(tables, t.name)
		}
	}
	return o.ask(s, control.Replay, to, tables)
}
