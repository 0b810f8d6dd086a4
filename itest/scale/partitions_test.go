//go:build bench && linux

package scale

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/loopback"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/pyiceberg"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

const (
	wideGroup = "wide"
	// createdAtOnce stays below the number of partitions that a controller creates for one request.
	createdAtOnce = 1000
)

var (
	allPartitions int
	kafkaPart     string
)

func init() {
	flag.IntVar(&allPartitions, "scale.partitions", 10_000, "partitions of one group")
	flag.StringVar(&kafkaPart, "scale.kafka", "kafka", "the part of install.sh that holds their broker")
}

// wide is one worker and three coordinator replicas, which load every partition of a broker into one table.
type wide struct {
	*testing.T
	kafka     *kafka.Cluster
	catalog   *slowCatalog
	control   *rig.Control
	producer  *kgo.Client
	processes *rig.Processes
	worker    *proc.Process
	// replicas holds the arguments of each running coordinator.
	replicas map[*proc.Process][]string

	topics []string
	// each is a topic's number of partitions, and end is where every partition ends.
	each int
	end  int64
}

// newWide starts a broker of its own, since a broker keeps a file open for each partition.
func newWide(t *testing.T, topics, each int, properties ...string) *wide {
	s := stack
	var err error
	properties = append(properties, "log.index.size.max.bytes=4096")
	s.Kafka, err = kafka.Start(t.TempDir(), kafka.Options{Part: kafkaPart, Properties: properties})
	must(t, err)
	t.Cleanup(s.Kafka.Stop)
	w := &wide{
		T: t, kafka: s.Kafka, catalog: newSlowCatalog(t, 0), producer: s.Kafka.Client(t),
		replicas: map[*proc.Process][]string{}, each: each,
	}
	for i := range topics {
		w.topics = append(w.topics, fmt.Sprintf("shop.public.orders_%04d", i))
	}
	w.createTopics()

	w.control, w.processes = s.WatchControl(t, wideGroup), s.NewProcesses(t)
	w.processes.Flags = []string{
		"--brokers", s.Kafka.Addr, "--group", wideGroup, "--topic-regex", `shop\..*`,
		"--table", wideGroup + ".orders", "--catalog", w.catalog.URL,
	}
	peers := []string{loopback.Addr(), loopback.Addr(), loopback.Addr()}
	for _, peer := range peers {
		w.startReplica([]string{
			"coordinator", "--interval", "1h", "--raft-listen", peer, "--raft-peers", strings.Join(peers, ","),
			"--raft-dir", filepath.Join(t.TempDir(), "raft"),
		})
	}
	w.worker = w.processes.Start("worker", "--interval", "1h")
	rig.Await[*control.Elected](w.control, 0, "a leader", nil)
	return w
}

func (w *wide) createTopics() {
	first := min(w.each, createdAtOnce)
	for some := range slices.Chunk(w.topics, createdAtOnce/first) {
		created, err := w.kafka.Admin.CreateTopics(w.Context(), int32(first), 1, nil, some...)
		must(w.T, errors.Join(err, created.Error()))
		for has := first; ; has = min(has+createdAtOnce, w.each) {
			w.awaitPartitions(some, has)
			if has == w.each {
				break
			}
			grown, err := w.kafka.Admin.UpdatePartitions(w.Context(), min(has+createdAtOnce, w.each), some...)
			must(w.T, errors.Join(err, grown.Error()))
		}
	}
}

func (w *wide) awaitPartitions(topics []string, count int) {
	wait.For(w.T, "the new partitions", func() error {
		ends, err := w.kafka.Admin.ListEndOffsets(w.Context(), topics...)
		if slices.ContainsFunc(topics, func(topic string) bool { return len(ends[topic]) < count }) {
			return errors.New("the broker does not list them all")
		}
		return errors.Join(err, ends.Error())
	})
}

func (w *wide) startReplica(args []string) { w.replicas[w.processes.Start(args...)] = args }

func (w *wide) leader() *proc.Process {
	for replica := range w.replicas {
		if rig.IsNamed(replica, w.control.Leader().Coordinator) {
			return replica
		}
	}
	w.Fatal("no replica leads")
	return nil
}

func (w *wide) size() int64 { return int64(len(w.topics) * w.each) }

// feed gives each partition a record.
func (w *wide) feed() {
	produce(w.T, w.producer, w.end*w.size(), (w.end+1)*w.size(), func(seq int64) (string, int32) {
		return w.topics[int(seq%w.size())/w.each], int32(seq % int64(w.each))
	})
	w.end++
}

// commit asks for rounds until the events since a mark show no lag, and returns when the last of those was seen.
func (w *wide) commit(since rig.Mark) (at time.Time) {
	done, asked := map[string]bool{}, time.Time{}
	wait.Within(w.T, 2*wait.Timeout, "every partition's commit", func() error {
		for _, seen := range rig.Events[*control.Committed](w.control, since) {
			since, at = seen.Next, seen.At
			for topic, frontier := range seen.Event.Frontier {
				behind := func(offset int64) bool { return offset < w.end }
				if len(frontier) == w.each && !order.Any(frontier, behind) {
					done[topic] = true
				}
			}
			if len(done) == len(w.topics) {
				return nil
			}
		}
		if time.Since(asked) > time.Second {
			asked = time.Now()
			must(w.T, control.RequestCommit(w.Context(), w.producer, w.control.Topic))
		}
		return fmt.Errorf("%d of %d topics have it", len(done), len(w.topics))
	})
	return at
}

func (w *wide) recordPeak(what string, p *proc.Process, limitMiB int64) {
	usage, err := p.Usage()
	must(w.T, err)
	record(what, fmt.Sprint(usage.Peak>>20, " MiB"), fmt.Sprint("under ", limitMiB, " MiB"), usage.Peak>>20 < limitMiB)
}

func TestPartitions(t *testing.T) {
	for name, topics := range map[string]int{"one topic": 1, "many topics": allPartitions / partitionsEach} {
		t.Run(name, func(t *testing.T) {
			began := time.Now()
			w := newWide(t, topics, allPartitions/topics)
			w.feed()
			t.Logf("the topics and their first records took %s", time.Since(began))
			began = time.Now()
			t.Logf("the round that creates the table took %s", w.commit(0).Sub(began))
			w.measure(fmt.Sprintf("%d x %d partitions: ", topics, w.each))
			w.check()
		})
	}
}

func TestPartitionsOnABrokerWithALowLimit(t *testing.T) {
	w := newWide(t, 1, 1000, "message.max.bytes=20000")
	w.feed()
	committed := w.commit(0)
	elected := rig.Events[*control.Elected](w.control, 0)
	record("1000 partitions, 20 KB limit: terms lost",
		fmt.Sprintf("%d, in %.1f s", len(elected)-1, committed.Sub(elected[0].At).Seconds()), "at most 3",
		len(elected) <= 4)
	w.check()
}

func (w *wide) measure(label string) {
	var rounds, takeovers []time.Duration
	for range repeats {
		since := w.control.Now()
		w.feed()
		began := time.Now()
		rounds = append(rounds, w.commit(since).Sub(began))
	}
	recordTimes(label+"a round", rounds, 10*time.Second)
	terms := len(rig.Events[*control.Elected](w.control, 0))
	record(label+"terms lost", fmt.Sprint(terms-1), "none", terms == 1)

	w.recordPeak(label+"the leader's memory", w.leader(), 300)
	w.recordPeak(label+"the worker's memory", w.worker, 640)

	for range repeats {
		w.feed()
		leader, since := w.leader(), w.control.Now()
		began := time.Now()
		leader.Kill()
		elected := rig.Await[*control.Elected](w.control, since, "a successor", nil)
		takeovers = append(takeovers, w.commit(elected.Next).Sub(began))
		w.Logf("from the kill, %s to the elected event", elected.At.Sub(began))
		w.startReplica(w.replicas[leader])
		delete(w.replicas, leader)
	}
	recordTimes(label+"kill -9 to all committed", takeovers, 15*time.Second)

	for _, command := range []string{"status", "offsets", "verify"} {
		began := time.Now()
		w.processes.Run(command)
		recordTimes(label+"icefence "+command, []time.Duration{time.Since(began)}, time.Minute)
	}
	largest := map[string]int{}
	for _, seen := range rig.Events[control.Event](w.control, 0) {
		largest[seen.Event.Head().Type] = max(largest[seen.Event.Head().Type], len(control.Encode(seen.Event)))
	}
	w.Logf("the bytes of the largest events, before compression: %v", largest)
}

// check reads the broker's offsets, and the table with another engine.
func (w *wide) check() {
	ends := kafka.Offsets{}
	for partition := range int32(w.each) {
		ends[partition] = w.end
	}
	for _, topic := range w.topics {
		must(w.T, w.kafka.Reached(w.Context(), wideGroup, topic, ends))
	}
	seqs, _, err := pyiceberg.Table{
		Checker: stack.Checker, Catalog: pyiceberg.REST(w.catalog.URL), Name: wideGroup + ".orders",
	}.Seqs("")
	rows := len(seqs)
	slices.Sort(seqs)
	if distinct := len(slices.Compact(seqs)); err != nil || int64(rows) != w.end*w.size() || distinct != rows {
		w.Errorf("the table has %d rows of %d records, want %d: %v", rows, distinct, w.end*w.size(), err)
	}
}
