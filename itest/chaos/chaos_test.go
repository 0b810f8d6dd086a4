//go:build chaos && linux

package chaos

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/fault"
)

// kind is a kind of fault. Its inject breaks something, checks that it took effect, and repairs it.
type kind struct {
	name string
	// weight is how often it comes in each pass after the first. The slow kinds come seldom, or only in the first.
	weight int
	inject func(*cluster)
}

func kinds() []kind {
	kinds := []kind{
		{"kill the leader", 6, (*cluster).killLeader},
		{"stop the leader", 6, (*cluster).stopLeader},
		{"kill a follower", 2, (*cluster).killFollower},
		{"kill a worker", 3, (*cluster).killWorker},
		{"kill everything and wipe raft", 1, (*cluster).killEverything},
		{"restart the workers in turn", 1, (*cluster).rollWorkers},
		{"freeze the leader", 1, (*cluster).freezeLeader},
		{"freeze a worker", 1, (*cluster).freezeWorker},
		{"answer an applied commit 409", 3, misanswerCommit(http.StatusConflict)},
		{"answer an applied commit 500", 3, misanswerCommit(http.StatusInternalServerError)},
		{"hang up on an applied commit", 3, misanswerCommit(fault.Hangup)},
		{"never answer an applied commit", 1, misanswerCommit(fault.Silence)},
		{"hold a table commit past a takeover", 4, (*cluster).holdTableCommit},
		{"hold an offset commit past a takeover", 4, (*cluster).holdOffsetCommit},
		{"lose the reply to an offset commit", 3, (*cluster).loseOffsetReply},
		{"freeze a broker", 2, (*cluster).freezeBroker},
		{"kill a broker", 2, (*cluster).killBroker},
		{"restart all brokers", 1, (*cluster).restartBrokers},
		{"fill the disk", 2, (*cluster).fillDisk},
		{"refuse uploads", 2, breakUploads(fault.Refuse)},
		{"cut uploads short", 2, breakUploads(fault.CutShort)},
		{"lose the replies to uploads", 2, breakUploads(fault.LoseReply)},
		{"kill the workers halfway through uploads", 1, (*cluster).killMidUpload},
		{"delete the control topic", 2, (*cluster).deleteControlTopic},
		{"delete the group's offsets", 1, (*cluster).deleteOffsets},
		{"add a partition", 1, (*cluster).addPartition},
		{"hold a rewrite past a takeover", 3, (*cluster).holdRewrite},
		{"answer an applied rewrite 500", 3, (*cluster).misanswerRewrite},
		{"kill the leader as it commits a rewrite", 3, (*cluster).killLeaderInRewrite},
		{"freeze a worker halfway through a rewrite", 1, (*cluster).freezeWorkerInRewrite},
		{"kill the leader in a retype and in a redrive", 2, (*cluster).retypeAndRedrive},
		{"compact and expire as another engine", 3, (*cluster).compactAndExpire},
		{"drop and re-create the table", 1, (*cluster).recreateTable},
		{"take the catalog down", 0, (*cluster).catalogOutage},
	}
	if isolated {
		kinds = append(kinds, kind{"cut off raft peers", 3, (*cluster).cutRaft})
	}
	picked := regexp.MustCompile(*only)
	return slices.DeleteFunc(kinds, func(k kind) bool { return !picked.MatchString(k.name) })
}

func TestChaos(t *testing.T) {
	t.Logf("seed %d", *seed)
	beginStep("at the start")
	c := newCluster(recorded{t})
	defer c.figures.report(c.t)

	began := time.Now()
	for _, k := range c.shuffled(kinds()) {
		c.apply(k)
	}
	var deck []kind
	for _, k := range kinds() {
		deck = append(deck, slices.Repeat([]kind{k}, k.weight)...)
	}
	for i := 0; len(deck) > 0 && time.Since(began) < *duration; i = (i + 1) % len(deck) {
		if i == 0 {
			c.shuffled(deck)
		}
		c.apply(deck[i])
	}

	beginStep("in the final checks")
	c.assertUpkeep()
	c.count()
	c.figures.offsets = c.AssertNoRewind()
	c.AssertNoLag()
	c.Run("verify")
}

func (c *cluster) shuffled(deck []kind) []kind {
	c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (c *cluster) apply(k kind) {
	c.figures.faults++
	step := fmt.Sprintf("fault %d: %s", c.figures.faults, k.name)
	beginStep(step)
	for range attempts {
		c.t.Log(time.Now().Format(time.TimeOnly), step)
		c.missed = ""
		k.inject(c)
		c.settle()
		if c.missed == "" {
			return
		}
		c.t.Log("missed a target:", c.missed)
	}
	c.t.Errorf("a target was missed %d times in a row: %s", attempts, c.missed)
}
