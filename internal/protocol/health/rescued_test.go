package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

func TestRescuedValuesAreCountedByColumnAndThoseThatStayAreNamed(t *testing.T) {
	orders, now := newTopic(time.Minute)
	price, note := status.Column{Table: "db.t", Name: "price"}, status.Column{Table: "db.t", Name: "note"}
	report := &control.Report{
		Records: 100, RescuedRecords: 2, Rescued: map[string]map[string]int64{"db.t": {"price": 90, "note": 3}},
		Widenings: map[string][]control.TypeChange{"db.t": {{Column: "price", To: "double"}}},
	}
	for range 2 {
		if values := orders.Count(report); values != 93 {
			t.Fatalf("counted %d values", values)
		}
		*now = now.Add(time.Minute)
	}
	if records, most := orders.recentRescued(); records != 4 || most != note {
		t.Errorf("%d records, mostly of %s", records, most)
	}
	*now = now.Add(4 * time.Minute)
	want := []status.RescuedValues{{Column: price, Recent: 90, Total: 180}, {Column: note, Recent: 3, Total: 6}}
	if got := orders.group.RescuedValues(); !slices.Equal(got, want) {
		t.Errorf("after the first report has left the window: %+v", got)
	}
}

func TestRescuedColumnsAreBoundedAndTheirSumStaysTrue(t *testing.T) {
	orders, _ := newTopic(time.Minute)
	columns := map[string]int64{"\x00\xff" + strings.Repeat("x", 5000): 1, "negative": -4}
	for i := range 3 * status.MaxNames {
		columns[fmt.Sprint("c", i)] = 1
	}
	orders.Count(&control.Report{Rescued: map[string]map[string]int64{"db.t": columns}})
	var sum int64
	listed := orders.group.RescuedValues()
	for _, one := range listed {
		sum += one.Total
		if len(one.Name) > 300 || !utf8.ValidString(one.Name) {
			t.Errorf("a column is called %q", one.Name)
		}
	}
	if len(listed) != status.MaxNames+1 || sum != 3*status.MaxNames+1 || listed[0].Name != status.Other {
		t.Errorf("%d columns with %d values, the first %+v", len(listed), sum, listed[0])
	}
}
