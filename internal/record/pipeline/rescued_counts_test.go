package pipeline

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
)

func TestTheReportOfManyTablesFitsAMessageAndCountsEveryValue(t *testing.T) {
	const tables = 500
	var counts Counts
	for i := range tables {
		one := TableCounts{Table: fmt.Sprint("db.t", i)}
		for j := range maxRescuedColumns {
			name := fmt.Sprint(j, strings.Repeat("x", 200))
			one.Rescued = append(one.Rescued, Rescued{Column: name, Count: 1})
			one.Widenings = append(one.Widenings, control.TypeChange{Column: name, To: "double"})
		}
		counts.Tables = append(counts.Tables, one)
	}
	counts.Tables[tables-1].Rescued[7].Count = 1001

	report := control.Report{Rescued: counts.RescuedByTable(), Widenings: counts.WideningsByTable()}
	var sum int64
	for _, columns := range report.Rescued {
		for _, values := range columns {
			sum += values
		}
	}
	largest := report.Rescued["db.t499"][counts.Tables[tables-1].Rescued[7].Column]
	if text, _ := json.Marshal(report); len(text) > 200<<10 || sum != tables*maxRescuedColumns+1000 || largest != 1001 {
		t.Errorf("%d bytes count %d values, and %d of the column with the most", len(text), sum, largest)
	}
}
