//go:build bench && linux

package bench

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const topicPartitions, batchBytes = 8, 1_000_000

// A topic is filled before any sink starts, so that no producer competes with what is measured.
type topic struct {
	name   string
	events *events
	// bytes counts the records' values, before compression.
	records, bytes int64
}

var (
	filling sync.Mutex
	filled  = map[string]topic{}
)

// topic returns a topic with the first events. Scenarios that ask for the same ones share it.
func (e *events) topic(t *testing.T, count int64) topic {
	filling.Lock()
	defer filling.Unlock()
	name := fmt.Sprintf("%s-%d", e.name, count)
	if _, exists := filled[name]; !exists {
		filled[name] = topic{name: name, records: count, bytes: e.fill(t, name, count)}
	}
	shared := filled[name]
	shared.events = e
	return shared
}

func (e *events) fill(t *testing.T, name string, count int64) (bytes int64) {
	// A batch has room for a megabyte, or else for one record.
	batch := max(batchBytes, len(e.value(0))+1024)
	createTopic(t, name, batch)
	p := newProducer(t, name, batch, time.Minute)
	p.send(0, count, func(seq int64) (key, value []byte) {
		if e.key != nil {
			key = e.key(seq)
		}
		return key, e.value(seq)
	})
	return p.flush()
}

func createTopic(t *testing.T, name string, batch int) {
	_, err := stack.Kafka.Admin.CreateTopic(t.Context(), topicPartitions, 1,
		map[string]*string{"max.message.bytes": new(fmt.Sprint(2 * batch))}, name)
	must(t, err)
	stack.Kafka.Ends(t, name)
}

type producer struct {
	t       *testing.T
	topic   string
	client  *kgo.Client
	bytes   atomic.Int64
	refused atomic.Pointer[error]
}

func newProducer(t *testing.T, topic string, batch int, linger time.Duration) *producer {
	return &producer{t: t, topic: topic, client: stack.Kafka.Client(t,
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(int32(batch)),
		kgo.ProducerLinger(linger), kgo.MaxBufferedRecords(1<<20), kgo.MaxBufferedBytes(128<<20))}
}

// send does not wait for the broker. Record seq goes to partition seq%topicPartitions, and each partition's records
// are made in order by one goroutine.
func (p *producer) send(first, end int64, record func(seq int64) (key, value []byte)) {
	acknowledged := func(record *kgo.Record, err error) {
		p.bytes.Add(int64(len(record.Value)))
		if err != nil {
			p.refused.Store(new(err))
		}
	}
	ctx := p.t.Context()
	var senders sync.WaitGroup
	for start := first; start < first+topicPartitions; start++ {
		senders.Go(func() {
			for seq := start; seq < end && p.refused.Load() == nil; seq += topicPartitions {
				key, value := record(seq)
				p.client.Produce(ctx, &kgo.Record{
					Topic: p.topic, Partition: int32(seq % topicPartitions), Key: key, Value: value,
				}, acknowledged)
			}
		})
	}
	senders.Wait()
}

// flush returns the size of the values that were sent since the last flush.
func (p *producer) flush() (bytes int64) {
	must(p.t, p.client.Flush(p.t.Context()))
	if err := p.refused.Load(); err != nil {
		p.t.Fatal(*err)
	}
	return p.bytes.Swap(0)
}

// settle writes out what earlier steps left in the page cache, for which a sink's own syncs would otherwise wait.
func settle() {
	if !*smoke {
		syscall.Sync()
	}
}
