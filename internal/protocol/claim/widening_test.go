package claim

import (
	"errors"
	"reflect"
	"testing"

	"github.com/icefence/icefence/control"
)

func TestARecordThatWaitsForAWideningIsReportedAndRetried(t *testing.T) {
	price := control.TypeChange{Column: "price", To: "double", Source: control.Guessed}
	id := control.TypeChange{Column: "id", To: "decimal(38,0)", Source: control.Guessed}
	waits := Faulted{Topic: "t", Err: errors.New("waits"), Widenings: map[string][]control.TypeChange{"db.t": {price}}}
	c := reading()
	reportOf := func(flushed ...control.TypeChange) *control.Report {
		in := Flushed{Topic: "t", ID: stepFor[Flush](c, roundStarted("r"))[0].ID}
		if flushed != nil {
			in.Widenings = map[string][]control.TypeChange{"db.t": flushed}
		}
		return stepFor[Send](c, in)[0].Event.(*control.Report)
	}

	if sent := stepFor[Send](c, waits); len(sent) != 1 || !reflect.DeepEqual(sent[0].Event, &control.Commit{}) {
		t.Fatalf("sent %v, and no request for a round", sent)
	}
	for range 2 {
		report := reportOf()
		if !reflect.DeepEqual(report.Widenings, waits.Widenings) || report.Problem == nil || report.Problem.Stop {
			t.Fatalf("reported %+v", report)
		}
	}
	if sent := stepFor[Send](c, waits); len(sent) > 0 {
		t.Fatalf("a retry sent %v", sent)
	}
	if got := reportOf(id, price).Widenings["db.t"]; !reflect.DeepEqual(got, []control.TypeChange{id, price}) {
		t.Fatalf("reported %v", got)
	}

	for _, event := range []*control.JobStatus{{Table: "db.t"}, {Table: "db.other", Done: true}} {
		if reads := stepFor[Read](c, Received{Event: event}); len(reads) > 0 {
			t.Fatalf("%+v ended the wait", event)
		}
	}
	effects := c.Step(c.now, Received{Event: &control.JobStatus{Table: "db.t", Done: true}})
	if len(effects) != 2 || effects[0] != (Refresh{Table: "db.t"}) || effects[1].(Read).From[0] != 0 {
		t.Fatalf("the job's end gave %+v", effects)
	}
	c.Step(c.now, Consumed{Topic: "t", Next: 1})
	if report := reportOf(); report.Widenings != nil || report.Problem != nil {
		t.Fatalf("reported %+v", report)
	}
}
