//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
)

// TestManualGuidesRun follows each guide as a reader would. docs/internals/testing.md#the-manual explains the marks.
func TestManualGuidesRun(t *testing.T) {
	t.Parallel()
	for name, page := range repositoryFiles(t, ".md") {
		if name != "README.md" && path.Dir(name) != "docs/guides" {
			continue
		}
		t.Run(path.Base(name), func(t *testing.T) {
			t.Parallel()
			blocks := codeBlocks(page)
			if !slices.ContainsFunc(blocks, func(b codeBlock) bool { return b.has("test") }) {
				t.Fatal("the page has no block marked `test`")
			}
			guide := newGuideRun(t)
			if !slices.ContainsFunc(blocks, func(b codeBlock) bool { return b.has("topic") }) {
				for _, topic := range guideTopics {
					guide.produce(topic, `{"id": 1}`, false)
				}
			}
			for _, block := range blocks {
				guide.follow(block)
			}
		})
	}
}

// guideRun is the folder and the broker in which one page's blocks run.
type guideRun struct {
	t      *testing.T
	dir    string
	client *kgo.Client
	// addresses maps the page's loopback addresses to ones that this test owns.
	addresses map[string]string
	// output is the standard output of the last command block.
	output string
}

// guideTopics exist for every guide. If a page shows no records, each of them holds one.
var guideTopics = []string{"clicks", "logs", "orders", "payments"}

func newGuideRun(t *testing.T) *guideRun {
	brokers := kafkatest.Start(t, kfake.SeedTopics(1, guideTopics...)).ListenAddrs()
	return &guideRun{
		t: t, dir: t.TempDir(), client: kafkatest.Client(t, brokers),
		addresses: map[string]string{"localhost:9092": brokers[0]},
	}
}

func (g *guideRun) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guideRun) follow(block codeBlock) {
	for mark := range block.marks {
		if !slices.Contains([]string{"file", "topic", "keys", "test", "background", "exit", "output"}, mark) {
			g.t.Fatalf("unknown mark %q on:\n%s", mark, block.text)
		}
	}
	switch {
	case block.has("file"):
		g.must(os.WriteFile(filepath.Join(g.dir, block.marks["file"]), []byte(g.localise(block.text)), 0o600))
	case block.has("topic"):
		g.produce(block.marks["topic"], block.text, block.has("keys"))
	case block.has("background"):
		g.start(block.text)
	case block.has("test"):
		g.run(block.text, cmp.Or(block.marks["exit"], "0"))
	case block.has("output"):
		g.wantOutput(block.text)
	}
}

// produce sends each line. With keys, a line is a key, a | and a value, and no value is a tombstone.
func (g *guideRun) produce(topic, lines string, keys bool) {
	for line := range strings.Lines(lines) {
		record := &kgo.Record{Topic: topic, Value: []byte(strings.TrimSuffix(line, "\n"))}
		if keys {
			record.Key, record.Value, _ = bytes.Cut(record.Value, []byte("|"))
		}
		if keys && len(record.Value) == 0 {
			record.Value = nil
		}
		g.must(g.client.ProduceSync(g.t.Context(), record).FirstErr())
	}
}

var loopbackAddress = regexp.MustCompile(`(localhost|127\.0\.0\.1):\d+`)

// localise replaces the broker's address with the test's, and every other loopback address with a free port.
func (g *guideRun) localise(text string) string {
	return loopbackAddress.ReplaceAllStringFunc(text, func(address string) string {
		if g.addresses[address] == "" {
			listener, err := new(net.ListenConfig).Listen(g.t.Context(), "tcp", "127.0.0.1:0")
			g.must(err)
			g.addresses[address] = listener.Addr().String()
			g.must(listener.Close())
		}
		return g.addresses[address]
	})
}

// shell prepares a script. TestMain has put icefence on the PATH, and no other setting of the caller is passed on.
func (g *guideRun) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", g.localise(script))
	cmd.Dir = g.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir, "TMPDIR=" + g.dir, "AWS_EC2_METADATA_DISABLED=true",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

const guideTimeout = 2 * time.Minute

func (g *guideRun) run(script, wantStatus string) {
	ctx, cancel := context.WithTimeout(g.t.Context(), guideTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := g.shell(ctx, script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	g.output = stdout.String()
	if status := strconv.Itoa(cmd.ProcessState.ExitCode()); status != wantStatus {
		g.t.Fatalf("exit status %s (%v), want %s, from:\n%s\n%s%s", status, err, wantStatus, script, &stdout, &stderr)
	}
	g.t.Logf("%s\n%s", script, g.output)
}

// start runs one command until the page ends, and then demands a clean stop.
func (g *guideRun) start(command string) {
	ctx, cancel := context.WithTimeout(context.Background(), guideTimeout)
	var log lockedBuffer
	cmd := g.shell(ctx, "exec "+command)
	cmd.Stdout, cmd.Stderr = &log, &log
	g.t.Cleanup(cancel)
	g.must(cmd.Start())
	g.t.Cleanup(func() {
		if err := cmp.Or(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || g.t.Failed() {
			g.t.Errorf("%sended with %v:\n%s", command, err, &log)
		}
	})
	// A process handles SIGTERM by the time it logs.
	kafkatest.Eventually(g.t, "the process logs", func() bool { return log.String() != "" })
}

// wantOutput finds the shown lines among the last block's, in order. Runs of spaces are equal, and ... is any text.
func (g *guideRun) wantOutput(shown string) {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	lines := strings.Split(g.output, "\n")
	for want := range strings.Lines(shown) {
		pattern := regexp.MustCompile(` ?\\\.\\\.\\\. ?`).ReplaceAllString(regexp.QuoteMeta(squeeze(want)), ".*")
		matches := regexp.MustCompile("^" + pattern + "$").MatchString
		found := slices.IndexFunc(lines, func(line string) bool { return matches(squeeze(line)) })
		if found < 0 {
			g.t.Fatalf("the output above lacks the line %q", want)
		}
		lines = lines[found+1:]
	}
}
