package main

import (
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"
)

// These redrives come after something has happened to the topic or the table.

func TestARedriveNeedsNeitherTheTopicNorItsOffsets(t *testing.T) {
	for _, topic := range []string{"topic: in", "topic-regex: i."} {
		t.Run(topic, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings = topic + "\ntable: db.t\n"
			g.send(recordOfID(0, 0), padded(recordOfID(1, 1))[0])
			g.loadWith(smallRecords)
			// A broker deletes a topic's offsets with it.
			_, err := g.admin.DeleteGroup(t.Context(), "g")
			g.must(err)
			_, err = g.admin.DeleteTopics(t.Context(), "in")
			g.must(err)
			g.wantRedrive("1 left")
			g.wantRedrive("1 left", "--yes", "--timeout", "20s")
			g.wantNumbers("db.t", span(0, 2))
			g.wantLetters("")
		})
	}
}

func TestAKeyedTableThatMayHaveMissedADeleteTakesNoOlderDeadLetter(t *testing.T) {
	const keyed = "key: [id]\ndead-letters: table\n"
	deleted := func() []*kgo.Record { return []*kgo.Record{padded(recordOfID(1, 0))[0], recordOfID(1, -1)} }
	t.Run("it had no key then", func(t *testing.T) {
		g := newTestGroup(t, 1)
		g.send(deleted()...)
		g.loadWith(smallRecords)
		g.settings += keyed
		g.wantRedrive("0 left, 1 db.t/before_start")
	})
	t.Run("it was built again after the delete expired", func(t *testing.T) {
		g := newTestGroup(t, 1)
		g.settings += keyed
		g.send(append(deleted(), recordOfID(2, 0))...)
		g.loadWith(smallRecords)
		g.deleteBelow(2)
		for _, name := range []string{"t", "t_deletes"} {
			g.must(g.otherEngine().DropTable(t.Context(), table.Identifier{"db", name}))
		}
		g.cli(0, "offsets", "replay", "--table", "db.t", "--from", "earliest", "--yes")
		g.cli(0, "run", "--once")
		g.wantRedrive("0 left, 1 db.t/before_start", "--yes")
		g.wantLatest(map[int]int{2: 0})
	})
	t.Run("but one whose deletes were all dead letters does", func(t *testing.T) {
		g := newTestGroup(t, 1)
		g.settings += keyed
		g.send(padded(append(deleted(), recordOfID(2, 0))...)...)
		g.loadWith(smallRecords)
		g.wantRedrive("3 left", "--yes")
		g.wantLatest(map[int]int{2: 0})
		g.cli(0, "verify")
	})
}

func TestADeleteOutranksADeadLetterAfterUpkeepAndWithANewIndex(t *testing.T) {
	g := newKeyedByID(t, 1)
	g.settings += "dead-letters: table\n"
	g.send(recordOfID(1, 0), recordOfID(2, 0), recordOfID(3, 0))
	g.send(padded(recordOfID(1, 1), recordOfID(2, 1), recordOfID(3, 1))...)
	g.loadWith(smallRecords)
	g.send(recordOfID(1, -1), recordOfID(2, 2))
	g.cli(0, "run", "--once")
	g.cli(0, "upkeep")
	g.settings += "index-dir: " + t.TempDir() + "\n"
	g.wantRedrive("3 left", "--yes")
	g.wantLatest(map[int]int{2: 2, 3: 1})
	g.cli(0, "verify")
}

func TestARedriveSaysWhichTableHoldsItUp(t *testing.T) {
	g := newTestGroup(t, 1)
	g.send(recordOfID(0, 0), padded(recordOfID(1, 1))[0])
	g.loadWith(smallRecords)
	g.must(g.otherEngine().DropTable(t.Context(), table.Identifier{"db", "t"}))
	var out lockedBuffer
	status, arguments := make(chan int, 1), g.arguments([]string{"dead-letters", "redrive", "--yes"})
	go func() { status <- execute(t.Context(), arguments, nil, nil, &out, &out) }()
	daemon{group: g, log: &out}.awaitLog("its rows wait for table db.t", 1)

	g.cli(0, "dead-letters", "redrive", "--cancel")
	if got := <-status; got != 1 {
		t.Errorf("the cancelled redrive exited with %d:\n%s", got, &out)
	}
	g.wantLetters("db.t/too_large=1")
}
