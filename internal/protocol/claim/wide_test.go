package claim

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// readingWide is a core that reads many partitions of topic "t".
func readingWide(partitions int32) *Core {
	c := reading()
	var ids []int32
	reach := control.Offsets{}
	for id := range partitions {
		ids, reach[id] = append(ids, id), 0
	}
	c.Step(time.Unix(1, 0), Assigned{Partitions: Partitions{"t": ids}})
	c.Step(time.Unix(1, 0), Received{
		Event: &control.Resume{Answers: control.Sender{Worker: "w", Sequence: c.sequence}, Topic: "t", Reach: reach},
	})
	return c
}

// A walk of all partitions for each one would take a minute, and this takes a fraction of a second.
func TestAnInputForEachOfManyPartitionsTakesLinearTime(t *testing.T) {
	const partitions = 40_000
	for name, input := range map[string]func(int32) Input{
		"a full writer": func(id int32) Input { return Consumed{Topic: "t", Partition: id, Next: 1, NeedsFlush: true} },
		"faults": func(id int32) Input {
			return Faulted{Topic: "t", Partition: id, Fault: Blocked, Err: errors.New("expired")}
		},
	} {
		c, began, halted := readingWide(partitions), time.Now(), 0
		for id := range int32(partitions) {
			for _, halt := range stepFor[Halt](c, input(id)) {
				halted += len(halt.Partitions)
			}
			if time.Since(began) > 10*time.Second {
				t.Fatalf("%s: only %d inputs in 10 s", name, id)
			}
		}
		if halted != partitions {
			t.Errorf("%s: halted %d partitions", name, halted)
		}
	}
}

func TestTheProblemIsThatOfTheLowestStoppedPartition(t *testing.T) {
	c := readingWide(100)
	for id := range int32(100) {
		fault := map[bool]Fault{false: Passing, true: Blocked}[id >= 40]
		c.Step(time.Unix(1, 0), Faulted{Topic: "t", Partition: id, Fault: fault, Err: errors.New("no")})
	}
	if problem := c.Status().Problems[0]; !problem.Stop || !strings.HasPrefix(problem.Message, "partition 40 ") {
		t.Fatalf("got %+v", problem)
	}
}

func TestAReportAfterAReplayAmongManyTablesFitsAnEvent(t *testing.T) {
	const partitions, tables, ledger = 500, 800, 1_000_000_000_000_000
	c, ahead := reading(), control.Offsets{}
	resume := &control.Resume{Topic: "t", Reach: control.Offsets{}, Ledgers: map[string]control.Offsets{}}
	var files []control.TableFiles
	for id := range int32(partitions) {
		resume.Reach[id+1], ahead[id+1] = 0, ledger
	}
	for i := range tables {
		resume.Ledgers[strconv.Itoa(i)], files = ahead, append(files, control.TableFiles{Starts: ahead})
	}
	c.Step(time.Unix(1, 0), Assigned{Partitions: Partitions{"t": order.Keys(ahead)}})
	resume.Answers = control.Sender{Worker: "w", Sequence: c.sequence}

	reported := 0
	for reads := stepFor[Read](c, Received{Event: resume}); len(reads) > 0; {
		for id := range reads[0].From {
			c.Step(time.Unix(1, 0), Consumed{Topic: "t", Partition: id, Next: ledger + 1})
		}
		reads = stepFor[Read](c, roundStarted("r"))
		flushed := Flushed{Topic: "t", ID: c.topics["t"].flushes[0].id, Tables: files}
		report := stepFor[Send](c, flushed)[0].Event.(*control.Report)
		if size := len(control.Encode(report)); size > control.MaxEventBytes {
			t.Fatalf("a report has %d bytes", size)
		}
		reported += len(report.Tables[0].Starts)
	}
	if reported != partitions {
		t.Errorf("%d partitions were read", reported)
	}
}
