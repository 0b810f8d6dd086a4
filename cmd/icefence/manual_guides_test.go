//go:build unix

package main

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/manualtest"
)

// TestManualGuidesRun follows each guide as a reader would. docs/internals/testing.md#the-manual explains the marks.
func TestManualGuidesRun(t *testing.T) {
	t.Parallel()
	for name, page := range repositoryFiles(t, ".md") {
		blocks := manualtest.Blocks(page)
		// A guide that needs a real database is run in itest.
		if name != "README.md" && path.Dir(name) != "docs/guides" || anyHas(blocks, "postgres") {
			continue
		}
		t.Run(path.Base(name), func(t *testing.T) {
			t.Parallel()
			followGuide(t, blocks)
		})
	}
}

func anyHas(blocks []manualtest.Block, mark string) bool {
	return slices.ContainsFunc(blocks, func(b manualtest.Block) bool { return b.Has(mark) })
}

// guideTopics exist for every guide. If a page shows no records, each of them holds one.
var guideTopics = []string{"clicks", "logs", "orders", "payments"}

// followGuide relies on TestMain, which has put icefence on the PATH.
func followGuide(t *testing.T, blocks []manualtest.Block) {
	if !anyHas(blocks, "test") {
		t.Fatal("the page has no block marked `test`")
	}
	brokers := kafkatest.Start(t, kfake.SeedTopics(1, guideTopics...)).ListenAddrs()
	client := kafkatest.Client(t, brokers)
	if !anyHas(blocks, "topic") {
		for _, topic := range guideTopics {
			produceLines(t, client, topic, `{"id": 1}`, false)
		}
	}
	reader := manualtest.NewReader(t, map[string]string{"localhost:9092": brokers[0]})
	for _, block := range blocks {
		if block.Has("topic") {
			produceLines(t, client, block.Marks["topic"], block.Text, block.Has("keys"))
		} else {
			reader.Follow(block)
		}
	}
}

// produceLines sends each line. With keys, a line is a key, a | and a value, and no value is a tombstone.
func produceLines(t *testing.T, client *kgo.Client, topic, lines string, keys bool) {
	for line := range strings.Lines(lines) {
		record := &kgo.Record{Topic: topic, Value: []byte(strings.TrimSuffix(line, "\n"))}
		if keys {
			record.Key, record.Value, _ = bytes.Cut(record.Value, []byte("|"))
		}
		if keys && len(record.Value) == 0 {
			record.Value = nil
		}
		if err := client.ProduceSync(t.Context(), record).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}
