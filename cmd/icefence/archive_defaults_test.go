package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/store"
)

// newDefaultGroup archives the topic "in" with no more settings than these.
func newDefaultGroup(t *testing.T, partitions int32, section, settings string) *cuttingGroup {
	g := &cuttingGroup{newTestGroup(t, partitions), t.TempDir()}
	g.noCatalog = true
	g.settings = fmt.Sprintf("topic: in\narchive: {url: %q, %s}\n%s\n", g.folder, section, settings)
	return g
}

func (g *cuttingGroup) send(records ...*kgo.Record) {
	g.Helper()
	g.must(kafkatest.Client(g, g.cluster.ListenAddrs()).ProduceSync(g.Context(), records...).FirstErr())
}

type envelope struct {
	Offset      int64
	TimestampMs int64 `json:"timestamp_ms"`
	Key, Value  []byte
	Headers     []envelopeHeader
}

type envelopeHeader struct {
	Name  string
	Value []byte
}

func (g *cuttingGroup) envelopes() (all []envelope) {
	g.Helper()
	for _, object := range g.objects() {
		_, content, _ := strings.Cut(object, " ")
		for line := range strings.Lines(content) {
			var one envelope
			g.must(json.Unmarshal([]byte(line), &one))
			all = append(all, one)
		}
	}
	return all
}

func TestANewArchiveLosesNothingOfARecord(t *testing.T) {
	for _, section := range []string{"records: 2", "records: 2, encoding: envelope"} {
		t.Run(section, func(t *testing.T) {
			g, now := newDefaultGroup(t, 1, section, ""), time.Now().UnixMilli()
			want := []envelope{
				{
					0, now, []byte{0xff, 0}, []byte("a\nb\x00\xfe"),
					[]envelopeHeader{{"h", nil}, {"h", []byte{}}, {"", []byte{0x80}}},
				},
				{1, now - 7, []byte{}, []byte{}, []envelopeHeader{}},
				{2, now + 9, []byte("gone"), nil, []envelopeHeader{}},
				{3, now, nil, nil, []envelopeHeader{}},
			}
			// Each record gets a process of its own, and all but the first find the archive begun.
			for _, e := range want {
				record := &kgo.Record{Topic: "in", Key: e.Key, Value: e.Value, Timestamp: time.UnixMilli(e.TimestampMs)}
				for _, header := range e.Headers {
					record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
				}
				g.send(record)
				g.cli(0, "run", "--once")
			}
			if diff := cmp.Diff(want, g.envelopes()); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
			g.wantText(g.cli(0, "verify"), "4  in objects")
			g.wantText(g.cli(0, "preview"), "4 records in 2 objects, as envelope")
			g.must(os.Remove(g.path(0, 2, 2)))
			if diff := cmp.Diff([]string{"missing 2-2"}, g.problems()); diff != "" {
				t.Errorf("without a tombstone's object (-want +got):\n%s", diff)
			}
		})
	}
}

func TestATombstoneThatIsKeptByDefaultStopsNoExpression(t *testing.T) {
	g := newDefaultGroup(t, 1, "records: 9", "format: json\ndrop-if: value.n == 0")
	g.produce(0, `{"n":0}`, "", `{"n":1}`)
	g.cli(0, "run", "--once")
	if got := g.envelopes(); len(got) != 2 || got[0].Value != nil || got[1].Offset != 2 {
		t.Fatalf("the archive holds %+v", got)
	}
	g.wantText(g.cli(0, "verify"), "2  in objects")
}

// beginAsReleased leaves an object of partition 0 with a label that says nothing of tombstones, and its
// records in Kafka.
func (g *cuttingGroup) beginAsReleased(encoding string) {
	g.Helper()
	g.produce(0, "a", "", "b")
	g.cli(0, "run", "--once", "--archive-encoding", encoding, "--tombstones", "skip")
	files, path, aside := store.Local{}, g.path(0, 0, 2), filepath.Join(g.folder, "_staging", "aside")
	info, err := files.Stat(g.Context(), path)
	g.must(err)
	data, err := os.ReadFile(path)
	g.must(err)
	g.must(os.WriteFile(aside, data, 0o600))
	label := strings.Replace(info.Label, `,"tombstones":"skip"`, "", 1)
	g.must(files.Publish(g.Context(),
		store.Copy{From: aside, To: path, Size: info.Size, Label: label, Replace: info.Version}))
}

func TestAnExistingArchiveGoesOnAsItBegan(t *testing.T) {
	for encoding, want := range map[string][]string{
		"values": {"0/0-2 ab", "0/3-5 cd", "1/1-2 ef"},
		"lines":  {"0/0-2 a\nb\n", "0/3-5 c\nd\n", "1/1-2 e\nf\n"},
	} {
		t.Run(encoding, func(t *testing.T) {
			g := newDefaultGroup(t, 2, "records: 2", "")
			g.beginAsReleased(encoding)
			g.produce(0, "c", "", "d")
			g.produce(1, "", "e", "f")
			g.wantText(g.cli(0, "preview"), "6 records in 3 objects, as "+encoding)
			g.cli(0, "run", "--once")
			g.await(6, want...)
			g.wantText(g.cli(0, "verify"), "6  in objects", "3  dropped by a rule")
			g.wantText(g.cli(0, "audit"), "OK: no violation")
		})
	}
	t.Run("envelopes without tombstones", func(t *testing.T) {
		g := newDefaultGroup(t, 1, "records: 2, encoding: envelope", "")
		g.beginAsReleased("envelope")
		for range 2 {
			g.produce(0, "c", "", "d")
			g.cli(0, "run", "--once")
		}
		g.wantText(g.cli(0, "verify"), "6  in objects", "3  dropped by a rule")
	})
	t.Run("a topic that has no object yet", func(t *testing.T) {
		g := newDefaultGroup(t, 1, "records: 2", "")
		g.beginAsReleased("values")
		_, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, "late")
		g.must(err)
		g.produceTo("late", 0, "c", "d")
		g.settings = strings.Replace(g.settings, "topic: in", "topic: [in, late]", 1)
		g.cli(0, "run", "--once")
		if data, err := os.ReadFile(strings.Replace(g.path(0, 0, 1), "/in/0/", "/late/0/", 1)); string(data) != "cd" {
			t.Fatalf("its object holds %q: %v", data, err)
		}
	})
}

func (g *testGroup) configureTopic(settings ...string) {
	g.Helper()
	var changes []kadm.AlterConfig
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	answers, err := g.admin.AlterTopicConfigs(g.Context(), changes, "in")
	g.must(err)
	g.must(answers[0].Err)
}

func TestAQuietPartitionIsPublishedBeforeKafkaRemovesItsRecords(t *testing.T) {
	const section, settings = "records: 1000, encoding: values", "interval: 1h"
	for name, test := range map[string]struct {
		topic []string
		// age is that of the records when the worker starts, as if others had held them until then.
		age time.Duration
	}{
		"retention.ms":                 {topic: []string{"retention.ms=8000"}},
		"retention.bytes":              {topic: []string{"retention.bytes=300"}},
		"compaction":                   {topic: []string{"cleanup.policy=compact", "segment.ms=4000"}},
		"workers that keep restarting": {age: 48 * time.Hour},
		"no permission":                {age: 6 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			g := newDefaultGroup(t, 1, section, settings)
			if test.topic != nil {
				g.configureTopic(test.topic...)
			}
			if name == "no permission" {
				g.denyConfigsOf("in")
			}
			g.start("run")
			at := time.Now().Add(-test.age)
			g.send(&kgo.Record{Topic: "in", Key: []byte("a"), Value: []byte("a"), Timestamp: at},
				&kgo.Record{Topic: "in", Key: []byte("b"), Value: []byte("b"), Timestamp: at})
			g.await(2, "0/0-1 ab")
		})
	}
}

func (g *cuttingGroup) denyConfigsOf(topic string) {
	g.cluster.ControlKey(int16(kmsg.DescribeConfigs), func(request kmsg.Request) (kmsg.Response, error, bool) {
		g.cluster.KeepControl()
		asked := request.(*kmsg.DescribeConfigsRequest)
		if asked.Resources[0].ResourceName != topic {
			return nil, nil, false
		}
		response := asked.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{
			{
				ErrorCode:    kerr.TopicAuthorizationFailed.Code,
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			},
		}
		return response, nil, true
	})
}
