package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
)

const canary = "QZXJ-078051"

// canaryRecords has one row, and a record error of each kind that quotes or stores a record.
var canaryRecords = strings.Split(strings.ReplaceAll(`{"n":1,"type":"a","ssn":"@"}
{"n":"x","type":"a","ssn":"@"}
{"n":2,"type":"a","u":[{"ssn":"@"}],"n":2}
{"n":3 "ssn":"@"}
["@"]
{"n":4,"type":"other","ssn":"@"}
{"n":5,"ssn":"@"}`, "@", canary), "\n")

const canaryColumns = "columns: {exclude: [ssn, u.ssn], types: {n: long}}\n"

// wantNoCanary also looks for the canary in base64, at each alignment, since JSON output spells bytes so.
func (g *testGroup) wantNoCanary(where, text string) {
	g.Helper()
	spellings := []string{canary}
	for skip := range 3 {
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(canary[skip:skip+9])))
	}
	for _, spelling := range spellings {
		if at := strings.Index(text, spelling); at >= 0 {
			g.Errorf("the canary is in %s: %q", where, text[max(0, at-200):at+len(spelling)])
		}
	}
}

// quietly runs a command, whatever its exit status, and searches all that it prints.
func (g *testGroup) quietly(args ...string) string {
	g.Helper()
	var out lockedBuffer
	execute(g.Context(), g.arguments(append(args, "--log-level", "debug")), nil, nil, &out, &out)
	g.wantNoCanary(fmt.Sprint("the output of ", args), out.String())
	return out.String()
}

// searchFiles searches each file under a folder, and the decompressed pages of those that are Parquet.
func (g *testGroup) searchFiles(dir string) (parquetFiles int) {
	g.Helper()
	g.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		g.wantNoCanary(path, path+string(content))
		if err != nil || !strings.HasSuffix(path, ".parquet") {
			return err
		}
		reader, err := file.NewParquetReader(bytes.NewReader(content))
		g.must(err)
		for group := range reader.NumRowGroups() {
			for column := range reader.RowGroup(group).NumColumns() {
				pages, err := reader.RowGroup(group).GetColumnPageReader(column)
				for g.must(err); pages.Next(); {
					g.wantNoCanary("a page of "+path, string(pages.Page().Data()))
				}
			}
		}
		parquetFiles++
		return nil
	}))
	return parquetFiles
}

func (g *testGroup) searchTopic(topic string) {
	g.Helper()
	ends, err := g.admin.ListEndOffsets(g.Context(), topic)
	g.must(err)
	end, _ := ends.Lookup(topic, 0)
	client := kafkatest.Client(g, g.cluster.ListenAddrs(), kgo.ConsumeTopics(topic), kgo.KeepControlRecords())
	for next := int64(0); next < max(end.Offset, 1); {
		for _, record := range client.PollFetches(g.Context()).Records() {
			g.wantNoCanary("topic "+topic, string(record.Value))
			next = record.Offset + 1
		}
	}
}

func (g *testGroup) searchPages(sink daemon) {
	g.Helper()
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(sink.log.String())
	for _, path := range []string{"/", "/page/state.json", "/metrics", "/healthz"} {
		request, err := http.NewRequestWithContext(g.Context(), http.MethodGet, address+path, nil)
		g.must(err)
		response, err := http.DefaultClient.Do(request)
		g.must(err)
		page, err := io.ReadAll(response.Body)
		g.must(response.Body.Close())
		if err != nil || response.StatusCode == http.StatusNotFound {
			g.Fatalf("%s: %s, %v", path, response.Status, err)
		}
		g.wantNoCanary("page "+path, string(page))
	}
}

func TestAnExcludedValueReachesNoFileLogPageOrOutput(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic: in\ntable: db.t\nwhen: value.type == 'a'\ncontrol-topic: control\n" + canaryColumns
	records := recordsOf("in", 0, canaryRecords)
	for _, record := range records {
		record.Key, record.Headers = []byte(canary), []kgo.RecordHeader{{Key: "ssn", Value: []byte(canary)}}
	}
	g.must(kafkatest.Client(g, g.cluster.ListenAddrs()).ProduceSync(g.Context(), records...).FirstErr())
	g.wantText(g.quietly("preview"), "6 dead letters")

	sink := g.start("run", "--interval", "200ms", "--http", "127.0.0.1:0", "--log-level", "debug")
	g.cli(0, "commit", "--wait")
	g.wantNumbers("db.t", span(1, 2))
	g.wantText(g.quietly("dead-letters"), `{"n":"x","type":"a"}`, "only the position is kept", "6 dead letters")
	g.cli(0, "verify")
	for _, command := range [][]string{
		{"dead-letters"}, {"preview"}, {"status"}, {"verify"}, {"audit"}, {"offsets"},
		{"show", "--table", "db.t_dead_letters"}, {"show", "--table", "icefence.g_dead_letters"},
	} {
		g.quietly(command...)
		g.quietly(append(command, "--json")...)
	}
	g.searchPages(sink)
	sink.stop()
	g.wantText(sink.log.String(), "records did not fit their table")
	g.wantNoCanary("the log", sink.log.String())

	g.produce(0, canaryRecords[3])
	g.wantText(g.quietly("run", "--once", "--dead-letters", "stop"), "dead-letters is stop")
	g.searchTopic("control")
	if files := g.searchFiles(g.dir); files < 3 {
		t.Errorf("there are %d data files", files)
	}
}

func TestAnExcludedValueReachesNoParquetArchiveOrItsLog(t *testing.T) {
	g := newTestGroup(t, 1)
	g.noCatalog = true
	g.settings = fmt.Sprintf("topic: in\nformat: json\narchive: {url: %q, encoding: parquet, records: 1}\n", g.dir) +
		canaryColumns
	g.produce(0, canaryRecords[3:]...)
	g.wantText(g.quietly("run", "--once"), "dead-letters is stop")
	g.quietly("preview")
	g.wantText(g.quietly("run", "--once", "--dead-letters", "drop"), "invalid JSON")
	g.quietly("verify", "--dead-letters", "drop")
	if files := g.searchFiles(g.dir); files != 2 {
		t.Errorf("there are %d objects", files)
	}
}

func TestDevPrintsAndStoresNoExcludedValue(t *testing.T) {
	g := &testGroup{T: t, dir: t.TempDir()}
	var out lockedBuffer
	input := strings.NewReader(strings.Join(canaryRecords, "\n"))
	args := []string{"dev", "--once", "--input", "-", "--dir", g.dir, "--columns-exclude", "ssn,u.ssn"}
	execute(t.Context(), args, nil, input, &out, &out)
	g.wantNoCanary("the output", out.String())
	if files := g.searchFiles(g.dir); files != 2 {
		t.Errorf("there are %d data files after\n%s", files, &out)
	}
}

func TestDeadLettersThatWereStoredWholeAreNotShownAndAReplayRedactsThem(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += canaryColumns
	g.produce(0, canaryRecords[:2]...)
	g.cli(0, "run", "--once", "--dead-letters-whole-records")
	g.wantText(g.cli(0, "dead-letters", "--dead-letters-whole-records"), canary)
	g.wantText(g.quietly("dead-letters"), "it was stored whole")

	g.cli(0, append(strings.Fields(g.wantLetters("db.t/wrong_type=1")[0].Replay)[1:], "--yes")...)
	g.cli(0, "run", "--once")
	g.wantText(g.quietly("dead-letters"), `{"n":"x","type":"a"}`)
	g.quietly("show", "--table", "db.t_dead_letters", "--json")
	g.cli(0, "verify")
}
