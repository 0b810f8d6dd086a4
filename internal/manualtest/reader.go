//go:build unix

package manualtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/icefence/icefence/internal/kafkatest"
)

// Reader follows one page's blocks in an empty folder.
type Reader struct {
	// Path is the commands' PATH. No other setting of the caller is passed on.
	Path string
	// Output is the standard output of the last command block.
	Output string

	t   testing.TB
	dir string
	// addresses maps the page's loopback addresses to ones that the test owns.
	addresses map[string]string
}

// NewReader takes the addresses of the test's servers, by the loopback addresses that stand for them on the page.
func NewReader(t testing.TB, addresses map[string]string) *Reader {
	return &Reader{Path: os.Getenv("PATH"), t: t, dir: t.TempDir(), addresses: addresses}
}

func (r *Reader) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Follow does what a block's marks say. A mark that needs a server is left to the caller.
func (r *Reader) Follow(block Block) {
	for mark := range block.Marks {
		if !slices.Contains([]string{"file", "test", "background", "exit", "output"}, mark) {
			r.t.Fatalf("unknown mark %q on:\n%s", mark, block.Text)
		}
	}
	switch {
	case block.Has("file"):
		r.must(os.WriteFile(filepath.Join(r.dir, block.Marks["file"]), []byte(r.localise(block.Text)), 0o600))
	case block.Has("background"):
		r.start(block.Text)
	case block.Has("test"):
		r.run(block.Text, cmp.Or(block.Marks["exit"], "0"))
	case block.Has("output"):
		r.must(r.Shows(block.Text))
	}
}

var loopbackAddress = regexp.MustCompile(`(localhost|127\.0\.0\.1):\d+`)

// localise replaces each server's address with the test's, and every other loopback address with a free port.
func (r *Reader) localise(text string) string {
	return loopbackAddress.ReplaceAllStringFunc(text, func(address string) string {
		if r.addresses[address] == "" {
			listener, err := new(net.ListenConfig).Listen(r.t.Context(), "tcp", "127.0.0.1:0")
			r.must(err)
			r.addresses[address] = listener.Addr().String()
			r.must(listener.Close())
		}
		return r.addresses[address]
	})
}

func (r *Reader) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", r.localise(script))
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + r.Path, "HOME=" + r.dir, "TMPDIR=" + r.dir, "AWS_EC2_METADATA_DISABLED=true"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// These allow for a busy machine. A command in the background lasts as long as its page.
const commandTimeout, pageTimeout = 2 * time.Minute, 15 * time.Minute

func (r *Reader) run(script, wantStatus string) {
	ctx, cancel := context.WithTimeout(r.t.Context(), commandTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := r.shell(ctx, script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	r.Output = stdout.String()
	if status := strconv.Itoa(cmd.ProcessState.ExitCode()); status != wantStatus {
		r.t.Fatalf("exit status %s (%v), want %s, from:\n%s\n%s%s", status, err, wantStatus, script, &stdout, &stderr)
	}
	r.t.Logf("%s\n%s", script, r.Output)
}

// start runs one command until the page ends, and then demands a clean stop.
func (r *Reader) start(command string) {
	file, err := os.Create(filepath.Join(r.t.TempDir(), "log"))
	r.must(err)
	log := func() []byte {
		text, err := os.ReadFile(file.Name())
		r.must(err)
		return text
	}
	ctx, cancel := context.WithTimeout(context.Background(), pageTimeout)
	cmd := r.shell(ctx, "exec "+command)
	cmd.Stdout, cmd.Stderr = file, file
	r.t.Cleanup(cancel)
	r.must(errors.Join(cmd.Start(), file.Close()))
	r.t.Cleanup(func() {
		time.AfterFunc(commandTimeout, cancel)
		if err := cmp.Or(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || r.t.Failed() {
			r.t.Errorf("%sended with %v:\n%s", command, err, log())
		}
	})
	// A process handles SIGTERM by the time it logs.
	kafkatest.Eventually(r.t, "the process logs", func() bool { return len(log()) > 0 })
}

// Shows returns nil if the shown lines are among those of Output, in order. Runs of spaces are equal, and ... is any
// text.
func (r *Reader) Shows(shown string) error {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	lines := strings.Split(r.Output, "\n")
	for want := range strings.Lines(shown) {
		pattern := regexp.MustCompile(` ?\\\.\\\.\\\. ?`).ReplaceAllString(regexp.QuoteMeta(squeeze(want)), ".*")
		matches := regexp.MustCompile("^" + pattern + "$").MatchString
		found := slices.IndexFunc(lines, func(line string) bool { return matches(squeeze(line)) })
		if found < 0 {
			return fmt.Errorf("the output lacks the line %q:\n%s", want, r.Output)
		}
		lines = lines[found+1:]
	}
	return nil
}
