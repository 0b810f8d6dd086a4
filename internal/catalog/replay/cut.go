package replay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/tablefmt"
)

// cut chooses the rows of one topic at or above some offsets.
type cut struct {
	topic                          string
	from                           control.Offsets
	topicID, partitionID, offsetID int
}

func newCut(schema *iceberg.Schema, filter control.RowFilter) (cut, error) {
	origin, err := tablefmt.FindOrigin(schema)
	if err != nil {
		return cut{}, errors.New("the table holds data but lacks the string _kafka.topic, " +
			"the int _kafka.partition or the long _kafka.offset, so its rows cannot be traced to offsets")
	}
	return cut{filter.Topic, filter.From, origin.Topic.ID, origin.Partition.ID, origin.Offset.ID}, nil
}

// byStatistics says whether a file's metrics prove that none of its rows are chosen, or that all are.
func (c cut) byStatistics(file iceberg.DataFile) (none, all bool) {
	lower, upper, topic := file.LowerBoundValues(), file.UpperBoundValues(), []byte(c.topic)
	if lower[c.topicID] != nil && bytes.Compare(topic, lower[c.topicID]) < 0 ||
		upper[c.topicID] != nil && bytes.Compare(topic, upper[c.topicID]) > 0 {
		return true, false
	}
	firstPartition := integer(lower[c.partitionID], math.MinInt32)
	lastPartition := integer(upper[c.partitionID], math.MaxInt32)
	firstOffset, lastOffset := integer(lower[c.offsetID], math.MinInt64), integer(upper[c.offsetID], math.MaxInt64)
	none = true
	var covered int64
	for partition, from := range c.from {
		if int64(partition) >= firstPartition && int64(partition) <= lastPartition {
			none = none && lastOffset < from
			if firstOffset >= from {
				covered++
			}
		}
	}
	all = covered == lastPartition-firstPartition+1 && bytes.Equal(lower[c.topicID], topic) &&
		bytes.Equal(upper[c.topicID], topic)
	nulls := file.NullValueCounts()
	for _, id := range []int{c.topicID, c.partitionID, c.offsetID} {
		count, known := nulls[id]
		all = all && known && count == 0
	}
	return none, all
}

func integer(bound []byte, unknown int64) int64 {
	switch len(bound) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(bound)))
	case 8:
		return int64(binary.LittleEndian.Uint64(bound))
	}
	return unknown
}
