package sim

import (
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/round"
)

// replayPart asks for a replay that leaves some rows of the table's first file, and so needs a rewrite.
func (s *scene) replayPart() *control.MoveRequest {
	return s.operator.replay(s.orders, control.Offsets{0: 1}, func(*table) bool { return true })
}

func releasedWorkers(s *setup) { s.releasedWorkers = true }

func rewrites(c call) bool {
	result, ok := c.event.(*control.Rewritten)
	return ok && result.Files != nil
}

func TestAReplayWaitsForAWorkerThatTakesARowFilter(t *testing.T) {
	s, _, _ := running(t, releasedWorkers)
	request := s.replayPart()
	s.awaitProblem(false, "table a", round.ErrNoRewriter.Error())
	s.wantRows("a", 6)

	s.releasedWorkers = false
	s.startWorker()
	s.carryOut(request)
	s.awaitRest()
	s.wantRows("a", 6)
	equal(t, "rewrites", s.reached["a replay takes a worker's rewrite"], 1)
}

func TestACommandRewritesForItsReplayAlsoAfterATakeover(t *testing.T) {
	s, _, _ := running(t, releasedWorkers)
	request := s.replayPart()
	s.await("the decision", time.Minute, func() bool { return len(s.operator.decided) > 0 })
	s.takeOver()
	command := s.startWorker()
	s.group.leave(command)
	repeated := *request
	repeated.Worker = command.name
	s.broker.append(&repeated, nil)
	s.carryOut(request)
	s.awaitRest()
	s.wantRows("a", 6)
}

func TestAReplayOutlivesTheWorkerAndTheLeaderThatBeganItsRewrite(t *testing.T) {
	s, _, w := running(t)
	request := s.replayPart()
	s.meddleOnce(rewrites, lose(requestLost))
	w.crash()
	s.startWorker()
	s.meddleOnce(rewrites, func(*fate) {})
	s.takeOver()
	s.carryOut(request)
	s.awaitRest()
	s.wantRows("a", 6)
}

func TestAReplayRewritesAgainIfAZombieMovesTheCutoffPastItsFile(t *testing.T) {
	s, _, _ := running(t)
	request := s.replayPart()
	s.meddleOnce(rewrites, func(*fate) {})
	s.meddleOnce(swapOf("a"), func(*fate) {
		a := s.table("a")
		state := a.state.Clone()
		state.CutoffMs = s.clock().UnixMilli()
		s.catalog.addSnapshot(a, a.number+1, state, a.draft())
		equal(t, "orphans", s.catalog.sweep(a), 1)
	})
	s.carryOut(request)
	s.run(time.Minute)
	s.awaitRest()
	s.wantRows("a", 6)
}

func TestAReplayOfAMistypedTableIsRefused(t *testing.T) {
	s, _, _ := running(t)
	request := s.operator.ask(s.orders, control.Replay, control.Offsets{0: 0}, []string{"typo", "typo_dead_letters"})
	s.await("the refusal", time.Minute, func() bool { return s.operator.results[request.ID] != "" })
	equal(t, "the cause", mentions(s.operator.results[request.ID], round.ErrUnknownTable), true)
	s.awaitRest()
	s.wantReads(1)
}

func TestAReplayAsksForAWorkerOnceItsCommandHasEnded(t *testing.T) {
	s, _, _ := running(t, releasedWorkers)
	request := *s.replayPart()
	request.Worker = "a command that has ended"
	s.broker.append(&request, nil)
	s.awaitProblem(false, round.ErrNoRewriter.Error())
}
