package health

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// rescues counts the rescued values of one bucket.
type rescues struct {
	records int64
	// columns is in the order of first sight, and is bounded as [status.Counts.RescuedByColumn] is.
	columns []rescuedColumn
}

type rescuedColumn struct {
	status.Column
	values int64
	// staying counts the values of reports that asked for no widening of the column.
	staying int64
}

// add counts a report's rescued values here and in the process's counts, and returns their sum.
func (r *rescues) add(report *control.Report, counts *status.Counts) (sum int64) {
	r.records += max(0, report.RescuedRecords)
	for table, columns := range order.Of(report.Rescued) {
		for name, values := range order.Of(columns) {
			if values <= 0 {
				continue
			}
			counted := rescuedColumn{Column: counts.Rescue(table, name, values), values: values}
			widens := func(change control.TypeChange) bool { return change.Covers(name) }
			if !slices.ContainsFunc(report.Widenings[table], widens) {
				counted.staying = values
			}
			r.addColumn(counted)
			sum += values
		}
	}
	return sum
}

func (r *rescues) addColumn(counted rescuedColumn) {
	at := slices.IndexFunc(r.columns, func(known rescuedColumn) bool { return known.Column == counted.Column })
	if at < 0 {
		r.columns = append(r.columns, counted)
		return
	}
	r.columns[at].values += counted.values
	r.columns[at].staying += counted.staying
}

// recentRescued counts the recent records whose rescued values will stay so, and names the column that most are from.
func (t *Topic) recentRescued() (records int64, most status.Column) {
	staying := map[status.Column]int64{}
	for _, b := range t.recentBuckets() {
		records += b.rescues.records
		for _, one := range b.rescues.columns {
			staying[one.Column] += one.staying
			if most.Table == "" || staying[one.Column] > staying[most] {
				most = one.Column
			}
		}
	}
	return records, most
}

// RescuedValues lists the columns that values were rescued from since the process started.
func (g *Group) RescuedValues() []status.RescuedValues {
	recent := map[status.Column]int64{}
	for _, t := range order.Of(g.topics) {
		for _, b := range t.recentBuckets() {
			for _, one := range b.rescues.columns {
				recent[one.Column] += one.values
			}
		}
	}
	return g.Counts.RescuedValues(recent)
}
