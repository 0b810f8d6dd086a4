package verify

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icesql "github.com/apache/iceberg-go/catalog/sql"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/store"
)

const (
	clicks  = "clicks"
	rows    = "web.clicks"
	letters = "web.clicks_dead_letters"
)

// epoch is the timestamp of a world's first record. Each later record's is one second later.
var epoch = time.Now().Add(-24 * time.Hour).Truncate(time.Hour).UTC()

// world is a broker, the real sink, and another engine on the same catalog.
type world struct {
	*testing.T
	cluster *kfake.Cluster
	client  *kgo.Client
	flags   map[string]string
	cfg     *config.Config
	other   *icesql.Catalog
	// sent counts the records so far. Each row's id is its record's number.
	sent int
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// newWorld takes flags as names and values.
func newWorld(t *testing.T, partitions int32, flags ...string) *world {
	t.Parallel()
	w := &world{
		T: t, cluster: get(kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(partitions, clicks),
			kfake.GroupMinSessionTimeout(time.Second))),
	}
	t.Cleanup(w.cluster.Close)
	w.flags = map[string]string{
		"brokers": strings.Join(w.cluster.ListenAddrs(), ","), "group": "sink", "topic": clicks, "table": rows,
		"dir": t.TempDir(), "interval": "1h",
	}
	w.configure(flags...)
	w.client = w.newClient()
	must(get(catalog.Open(t.Context(), w.cfg, zerolog.Nop())).Close())
	db := get(sql.Open("sqlite", w.cfg.Dir+"/catalog.db?_pragma=busy_timeout(10000)&_pragma=synchronous(OFF)"))
	t.Cleanup(func() { db.Close() })
	w.other = get(icesql.NewCatalog("icefence", db, icesql.SQLite,
		iceberg.Properties{"warehouse": "file://" + w.cfg.Dir + "/warehouse"}))
	return w
}

func (w *world) configure(flags ...string) {
	for pair := range slices.Chunk(flags, 2) {
		w.flags[pair[0]] = pair[1]
	}
	cfg, _, err := config.Load(config.Sources{Flags: w.flags, Needs: config.NeedKafka | config.NeedCatalog})
	w.cfg = get(cfg, err)
}

func (w *world) newClient(opts ...kgo.Opt) *kgo.Client {
	client := get(kafka.NewClient(w.cfg.KafkaOptions(), zerolog.Nop(),
		append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))...))
	w.Cleanup(client.Close)
	return client
}

// records makes one record per letter: r for a row, d for a dead letter, t for a tombstone, k for a row
// with a shared key.
func (w *world) records(topic string, partition int32, kinds string) (records []*kgo.Record) {
	for _, kind := range kinds {
		record := &kgo.Record{
			Topic: topic, Partition: partition, Timestamp: epoch.Add(time.Duration(w.sent) * time.Second),
			Key: fmt.Append(nil, w.sent), Value: fmt.Appendf(nil, `{"id":%d,"page":{"url":"/"}}`, w.sent),
		}
		switch kind {
		case 'd':
			record.Value = []byte("{not json")
		case 't':
			record.Value = nil
		case 'k':
			record.Key = []byte("shared")
		}
		records, w.sent = append(records, record), w.sent+1
	}
	return records
}

func (w *world) send(partition int32, kinds string) {
	must(w.client.ProduceSync(w.Context(), w.records(clicks, partition, kinds)...).FirstErr())
}

func (w *world) transact(end kgo.TransactionEndTry, kinds string) {
	client := w.newClient(kgo.TransactionalID("producer"))
	must(client.BeginTransaction())
	must(client.ProduceSync(w.Context(), w.records(clicks, 0, kinds)...).FirstErr())
	must(client.EndTransaction(w.Context(), end))
}

func (w *world) start(roles service.Roles) *service.Service {
	return get(service.Start(w.Context(), w.cfg, roles, "test", zerolog.Nop()))
}

func (w *world) catchUp(sink *service.Service) {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	must(sink.CatchUp(ctx, nil))
}

// land runs the sink until it has committed all that was sent. A round may cut the records anywhere,
// so only [world.landing] can say which snapshot has one.
func (w *world) land() {
	sink := w.start(service.Coordinator | service.Worker)
	defer func() { must(sink.Stop()) }()
	w.catchUp(sink)
}

func (w *world) head() int64 {
	return get(w.other.LoadTable(w.Context(), strings.Split(rows, "."))).CurrentSnapshot().SnapshotID
}

func (w *world) landing(partition int32, offset int64) int64 {
	return w.landingIn(rows, partition, offset)
}

// landingIn returns the newest of the sink's commits to a table that covers an offset.
func (w *world) landingIn(name string, partition int32, offset int64) (id int64) {
	lake := get(catalog.OpenExisting(w.Context(), w.cfg, zerolog.Nop()))
	defer lake.Close()
	for _, snapshot := range get(lake.Audit(w.Context(), name, catalog.AuditOptions{})).Snapshots {
		if snapshot.Commit != nil && slices.ContainsFunc(snapshot.Commit.Ranges, func(r catalog.Range) bool {
			return r.Partition == partition && r.From <= offset && offset < r.To
		}) {
			id = snapshot.ID
		}
	}
	return id
}

func (w *world) mark() ledger.Mark {
	cluster := get(kafka.Describe(w.Context(), w.client, clicks))
	committed := get(kafka.StableOffsets(w.Context(), w.client, w.cfg.Group, cluster))[clicks].Partitions[0]
	mark, _ := ledger.DecodeMark(committed.Offset, committed.Metadata)
	return mark
}

// commitOffset writes partition 0's offset behind the coordinator's back.
func (w *world) commitOffset(offset int64, metadata string) {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation = w.cfg.Group, -1
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: clicks, TopicID: w.cluster.TopicInfo(clicks).TopicID,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}},
	}}
	must(kerr.ErrorForCode(get(request.RequestWith(w.Context(), w.client)).Topics[0].Partitions[0].ErrorCode))
}

func (w *world) commitMark(mark ledger.Mark) { w.commitOffset(mark.Offset, mark.Encode()) }

// move carries out an operator's move as `icefence offsets` does, without the checks of its plan.
func (w *world) move(kind control.MoveKind, to control.Offsets) {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	lake := get(catalog.OpenExisting(ctx, w.cfg, zerolog.Nop()))
	defer lake.Close()
	stores := get(store.New(w.cfg.Storage))
	defer stores.Close()
	group := offsets.Group{Config: w.cfg, Client: w.client, Catalog: lake, Stores: stores, Stopped: true}
	plan := offsets.Plan{
		Kind: kind, Topic: get(group.Load(ctx)).Topics[clicks], To: to, Tables: tablesOf(w.cfg.PipelinesOf(clicks)[0]),
	}
	if err := group.Apply(ctx, []offsets.Plan{plan}, func(offsets.Plan) {}); err != nil {
		w.Fatalf("the %s was not carried out: %v", kind, err)
	}
}

// commitAsOtherEngine commits a transaction of the other engine, and returns the head's id afterwards.
func (w *world) commitAsOtherEngine(name string, stage func(*icetable.Transaction, *iceberg.Schema) error) int64 {
	loaded := get(w.other.LoadTable(w.Context(), strings.Split(name, ".")))
	transaction := loaded.NewTransaction()
	must(stage(transaction, loaded.Schema()))
	return get(transaction.Commit(w.Context())).CurrentSnapshot().SnapshotID
}

func (w *world) update(name string, updates ...icetable.Update) {
	_, _, err := w.other.CommitTable(w.Context(), strings.Split(name, "."), nil, updates)
	must(err)
}

func (w *world) deleteWhere(name string, filter iceberg.BooleanExpression) int64 {
	return w.commitAsOtherEngine(name, func(tx *icetable.Transaction, _ *iceberg.Schema) error {
		if w.cfg.IsKeyed(name) {
			// iceberg-go's copy-on-write ignores a file's position deletes, and so brings their rows back.
			must(tx.SetProperties(iceberg.Properties{"write.delete.mode": "merge-on-read"}))
		}
		return tx.Delete(w.Context(), filter, nil)
	})
}

func (w *world) deleteIDs(ids ...int64) int64 {
	return w.deleteWhere(rows, iceberg.IsIn(iceberg.Reference("id"), ids...))
}

// lose removes rows as a faulty compaction would: in a snapshot that claims to change none.
func (w *world) lose(name string, filter iceberg.BooleanExpression) int64 {
	w.deleteWhere(name, filter)
	faulty := *get(w.other.LoadTable(w.Context(), strings.Split(name, "."))).CurrentSnapshot()
	faulty.SnapshotID, faulty.SequenceNumber = faulty.SnapshotID^1, faulty.SequenceNumber+1
	faulty.Summary = &icetable.Summary{Operation: icetable.OpReplace, Properties: faulty.Summary.Properties}
	w.update(name, icetable.NewAddSnapshotUpdate(&faulty),
		icetable.NewSetSnapshotRefUpdate(icetable.MainBranch, faulty.SnapshotID, icetable.BranchRef, 0, 0, 0))
	return faulty.SnapshotID
}

func (w *world) loseIDs(ids ...int64) int64 {
	return w.lose(rows, iceberg.IsIn(iceberg.Reference("id"), ids...))
}

func batchOf(schema *iceberg.Schema, json string) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator,
		get(icetable.SchemaToArrowSchema(schema, nil, true, false)), strings.NewReader(json))
	return get(batch, err)
}

func (w *world) appendJSON(name, json string) int64 {
	return w.commitAsOtherEngine(name, func(tx *icetable.Transaction, schema *iceberg.Schema) error {
		batch := batchOf(schema, json)
		return tx.Append(w.Context(), get(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})),
			iceberg.Properties{"engine-name": "other"})
	})
}

// appendRow adds a row for an offset of partition 0, with the timestamp of the record of that number.
func (w *world) appendRow(name string, offset, number int) int64 {
	return w.appendJSON(name, fmt.Sprintf(`[{"_kafka":{"topic":%q,"partition":0,"offset":%d,"timestamp":%q}}]`,
		clicks, offset, epoch.Add(time.Duration(number)*time.Second).Format(time.RFC3339)))
}

func (w *world) run(period Period, maxWait time.Duration) ([]*Account, error) {
	result, err := w.verify(period, maxWait)
	return result.Accounts, err
}

func (w *world) verify(period Period, maxWait time.Duration) (Result, error) {
	lake := get(catalog.OpenExisting(w.Context(), w.cfg, zerolog.Nop()))
	defer lake.Close()
	progress := render.NewScreen(io.Discard).Progress
	return Job{Config: w.cfg, Catalog: lake, Period: period, MaxWait: maxWait, Progress: progress}.Run(w.Context())
}

// expect verifies, and demands these counts and findings of the only account.
func (w *world) expect(want Counts, findings ...string) *Account {
	w.Helper()
	return w.expectIn(Period{}, want, findings...)
}

func (w *world) expectIn(period Period, want Counts, findings ...string) *Account {
	w.Helper()
	accounts, err := w.run(period, time.Minute)
	if err != nil || len(accounts) != 1 {
		w.Fatalf("%d accounts, error %v", len(accounts), err)
	}
	checkAccount(w.T, accounts[0], want, findings...)
	return accounts[0]
}

func checkAccount(t *testing.T, account *Account, want Counts, findings ...string) {
	t.Helper()
	got := maps.Clone(account.Counts)
	maps.DeleteFunc(got, func(_ Class, n int64) bool { return n == 0 })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("counts (-want +got):\n%s", diff)
	}
	var total int64
	for _, n := range got {
		total += n
	}
	if total != account.Offsets {
		t.Errorf("the counts add up to %d of %d offsets", total, account.Offsets)
	}
	var found []string
	for _, f := range account.Findings {
		var in, by int64
		if f.LandedIn != nil {
			in = f.LandedIn.ID
		}
		if f.ChangedBy != nil {
			by = f.ChangedBy.ID
		}
		found = append(found, finding(f.Problem, f.Partition, f.From, f.To, f.Landed, in, by))
	}
	if diff := cmp.Diff(findings, found); diff != "" {
		t.Errorf("findings (-want +got):\n%s\nnotes: %q", diff, account.Notes)
	}
}

func finding(problem Class, partition int32, from, to int64, landed Landed, in, by int64) string {
	return fmt.Sprintf("%s %d:[%d,%d) landed=%s in=%d by=%d", problem, partition, from, to, landed, in, by)
}

func (w *world) expectNote(account *Account, part string) {
	w.Helper()
	if !strings.Contains(strings.Join(account.Notes, "\n"), part) {
		w.Errorf("no note says %q: %q", part, account.Notes)
	}
}

func (w *world) expectError(part string) {
	w.Helper()
	if accounts, err := w.run(Period{}, 0); err == nil || !strings.Contains(err.Error(), part) || len(accounts) > 0 {
		w.Errorf("%d accounts and error %v; want only an error with %q", len(accounts), err, part)
	}
}
