//go:build bench && linux

package bench

import (
	"testing"

	"github.com/apache/iceberg-go"
)

// A scenario is one sink loading one topic.
type scenario struct {
	name, about string
	events      *events
	// size turns the number of records in the plain scenario into this one's.
	size    func(plain int64) int64
	measure func(*testing.T, topic) result
}

func same(plain int64) int64     { return plain }
func fourfold(plain int64) int64 { return 4 * plain }
func tenfold(plain int64) int64  { return 10 * plain }

// compared reports whether the scenario is one of those in which the sinks load the same topic.
func (s scenario) compared() bool { return s.size(1) == tenfold(1) }

func (s scenario) isOtherLoad() bool { return !s.compared() && !s.isFloor() }

var scenarios = []scenario{
	{"plain", "JSON clicks, no partitioning", jsonClicks, same, icefence()},
	{"avro", "The same events in Avro", avroClicks, same, icefence()},
	{"protobuf", "The same events in Protobuf", protobufClicks, same, icefence()},
	{"connect-json", "The same events in Connect JSON, each with its schema", connectClicks, same, icefence()},
	{"shaped", "`exclude`, `rename`, `copy` and a `when`", shapedClicks, same, icefence()},
	{"debezium", "The events as Debezium's changes in JSON, unwrapped", jsonChanges, same, icefence()},
	{"debezium-connect-json", "The same changes in Connect JSON", connectChanges, same, icefence()},
	{"debezium-avro", "The same changes in Avro", avroChanges, same, icefence()},
	{"shuffled", "Each record's keys in another order", shuffledClicks, same, icefence()},
	{"sparse", "200 columns, of which a record has 20", sparseEvents, same, icefence()},
	{"nested", "The click as one struct", nestedClicks, same, icefence()},
	{"variant", "The click as one variant", variantClicks, same, icefence()},
	{"partitioned", "`day(ts),bucket(16,user_id)`", jsonClicks, same,
		icefence(partitionField{"ts", iceberg.DayTransform{}},
			partitionField{"user_id", iceberg.BucketTransform{NumBuckets: 16}})},
	{"scattered", "10,000 table partitions, filled evenly", jsonClicks, same,
		icefence(partitionField{"user_id", iceberg.BucketTransform{NumBuckets: 10_000}})},
	// By default that is twice the memory budget.
	{"large", "Records of 16 MiB", largeEvents, func(plain int64) int64 { return max(plain/15_625, 1) }, icefence()},
	{"start", "Start to the first commit", jsonClicks, func(plain int64) int64 {
		return min(plain, 10_000)
	}, firstCommit},
	{"compact", "`upkeep` merges a loaded table's files", jsonClicks, fourfold,
		rewrite("upkeep", "--upkeep-enabled", "true")},
	{"retype", "`retype` makes one of its `long` columns a `double`", jsonClicks, fourfold,
		rewrite("retype", "--column", "user_id", "--to", "double", "--yes")},
	{"floor-decompress", "Decompressing the batches", jsonClicks, same, decompressAlone},
	{"floor-scan", "One scan of their bytes", jsonClicks, same, scanAlone},
	{"floor-compress", "Compressing the pages", jsonClicks, same, compressAlone},
	{"tenfold", "icefence", jsonClicks, tenfold, icefence()},
	{"flink", "Flink", jsonClicks, tenfold, peer(startFlink, nil)},
	{"flink-tuned", "Flink, tuned table", jsonClicks, tenfold, peer(startFlink, tunedParquet)},
	{"connect", "Kafka Connect, tuned table", jsonClicks, tenfold, peer(startConnect, tunedParquet)},
}
