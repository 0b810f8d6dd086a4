package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

// Offset commits that do not land.

func TestAnOffsetCommitWhoseReplyFailsIsMadeGood(t *testing.T) {
	for name, f := range map[string]struct {
		kind callKind
		loss loss
	}{
		"the records are lost":    {produceInTransaction, requestLost},
		"their reply is lost":     {produceInTransaction, replyLost},
		"the commit is lost":      {endTransaction, requestLost},
		"its reply is lost":       {endTransaction, replyLost},
		"it lands after an error": {endTransaction, landsLate},
	} {
		t.Run(name, func(t *testing.T) {
			s, c, _ := running(t, topics(topicSetup{"orders", 40, []string{"a"}}))
			s.fill(1)
			s.meddleOnce(carriesOffsets(f.kind), lose(f.loss))
			s.await("the failure", time.Second, func() bool { return c.session == nil })
			s.awaitRest() // No further record arrives.
			equal(t, "the reported offset", c.core.Status().Frontier["orders"][0], 4)
			equal(t, "warnings", s.loggedAt(status.Warn, c.name), 1)

			commits := s.broker.offsetCommits
			s.run(time.Minute)
			equal(t, "offset commits after the confirmation", s.broker.offsetCommits, commits)
			s.wantReads(1)
		})
	}
}

func TestALateReplySettlesOnlyWhatItCarried(t *testing.T) {
	s, c, _ := running(t, topics(topicSetup{"orders", 1, []string{"a"}}), func(s *setup) {
		s.roundTimeout = time.Second
	})
	// Two decisions wait for the table, and it takes them in two commits.
	s.add(s.p0, 1)
	s.meddleOnce(swapOf("a"), delay(4*time.Second))
	s.add(s.p0, 1)
	s.meddleOnce(carriesOffsets(endTransaction), func(f *fate) { f.back = 3 * time.Second })
	s.run(2 * time.Second)
	s.wantRows("a", 5)
	equal(t, "the broker's offset", s.p0.committed.Offset, 4)
	reported := func() int64 { return c.core.Status().Frontier["orders"][0] }
	equal(t, "the reported offset before the reply", reported(), 3)
	s.await("the reply", 2*time.Second, func() bool { return reported() != 3 })
	equal(t, "the reported offset after the reply", reported(), 4)
	s.awaitRest()
	equal(t, "the reported offset at rest", reported(), 5)
}

func TestFailingTransactionsBackOffAndSayHowBadItIs(t *testing.T) {
	for name, test := range map[string]struct {
		err   error
		level status.Level
	}{
		"passing": {errors.New("COORDINATOR_NOT_AVAILABLE"), status.Warn},
		"lasting": {errors.Join(round.ErrLasting, errors.New("grant Read on the group")), status.Error},
	} {
		t.Run(name, func(t *testing.T) {
			s, c, _ := running(t, topics(topicSetup{"orders", 40, []string{"a"}}))
			attempts := 0
			s.meddle(func(c call, f *fate) {
				if carriesOffsets(produceInTransaction)(c) {
					attempts++
					f.loss, f.err = requestLost, test.err
				}
			})
			s.fill(1)
			s.run(time.Minute)
			within(t, "attempts in a minute", attempts, 3, 12)
			equal(t, "lines with the cause", s.loggedAt(test.level, c.name, test.err.Error()), attempts)
			equal(t, "all such lines", s.loggedAt(status.Warn, c.name)+s.loggedAt(status.Error, c.name), attempts)
			s.fate = s.calm
			s.awaitRest()
		})
	}
}

// The first start.

func TestFirstStart(t *testing.T) {
	latest := func(s *setup) { s.startLatest = true }
	for name, test := range map[string]struct {
		change   func(*setup)
		existing bool
		rows     int
		says     string
	}{
		"earliest is the default": {func(*setup) {}, false, 7, "earliest"},
		"latest":                  {latest, false, 1, "latest"},
		"a time": {func(s *setup) {
			s.startAtMs = origin.Add(time.Second).UnixMilli()
		}, false, 3, "time"},
		"existing offsets win": {latest, true, 6, "orders"},
	} {
		for variant, crash := range map[string]bool{"": false, ", after a crash that follows the election": true} {
			t.Run(name+variant, func(t *testing.T) {
				s := newScene(t, topics(topicSetup{"orders", 1, []string{"a"}}), test.change)
				s.add(s.p0, 4)
				s.run(time.Second)
				s.add(s.p0, 2)
				event := round.StartsAtSetting
				if test.existing {
					event = round.StartsAtOffsets
					s.p0.commitForeign(1, "")
				}
				s.startWorker()
				s.lead()
				if crash {
					s.await("the elected event", time.Second, func() bool { return s.broker.elected == 1 })
					s.takeOver()
				}
				s.await("the first offset", 5*time.Second, func() bool { return s.p0.mark != nil })
				s.add(s.p0, 1)
				s.catchUp()
				s.wantRows("a", test.rows)
				equal(t, "lines that say where it starts", s.logged(event, test.says), 1)
			})
		}
	}
}

func TestLatestAppliesOnlyOnce(t *testing.T) {
	s := newScene(t, func(s *setup) { s.startLatest = true })
	s.fill(3)
	s.lead()
	s.catchUp()
	s.coordinators[0].crash()
	s.fill(2)
	s.add(s.addPartition(s.orders.topic), 4)
	s.startWorker()
	s.takeOver()
	s.catchUp()
	s.wantRows("a", 8)
}

func TestFirstStartWaitsToLearnWhereLatestIs(t *testing.T) {
	s := newScene(t, func(s *setup) { s.startLatest = true })
	s.fill(3)
	s.broker.leaderless = 1
	s.lead()
	s.startWorker()
	s.awaitProblem(false, round.StartUnknown)
	s.broker.leaderless = 0
	s.catchUp()
	s.wantRows("a", 0)
}

func TestLostOffsetsCostOneWaitHoweverManyLeadersCameBefore(t *testing.T) {
	s := newScene(t, topics(topicSetup{"orders", 1, []string{"a"}}))
	s.startWorker()
	for range 8 {
		s.takeOver()
	}
	s.fill(3)
	s.catchUp()
	s.broker.loseOffsets(false)
	s.broker.controlOffset = nil
	s.takeOver()
	s.fill(2)
	s.catchUp()
	s.wantRows("a", 5)
	within(t, "failed terms", s.logged(round.Fenced), 0, 1)
}

func TestRetentionPastALostFirstDecisionIsNotTakenForARollback(t *testing.T) {
	s := newScene(t, topics(topicSetup{"orders", 1, []string{"a"}}))
	s.lead()
	s.startWorker()
	s.fill(3)
	s.meddleOnce(swapOf("a"), lose(requestLost))
	s.broker.loseOffsets(false)
	s.p0.start = s.p0.end()
	s.takeOver()
	s.fill(2)
	s.awaitRest()
	s.wantRows("a", 2)
	equal(t, "warnings that name the decided records", s.logged(round.ReadingAgain, "0:[0,3)"), 1)
}
