package fault

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Reply replaces the answer to a commit: an HTTP status, or one of the constants.
type Reply int

const (
	// Hangup closes the connection.
	Hangup Reply = -1
	// Silence leaves it open until the client gives up.
	Silence Reply = -2
)

// Injected is in the message of each error that the proxy makes up.
const Injected = "injected by the fault proxy"

// Catalog is a proxy in front of an Iceberg REST catalog.
type Catalog struct {
	URL string
	// Rewrites and Expiries count the commits that the catalog applied and that replaced files, or removed snapshots.
	Rewrites, Expiries atomic.Int64

	backend http.Handler
	closed  <-chan struct{}

	mu      sync.Mutex
	down    bool
	refused string
	armed   *catalogTrap
	// all, if set, holds every request that it matches until it is released.
	all *catalogTrap
}

type catalogTrap struct {
	*Trap
	// reply is 0 for a trap that delays its request.
	reply Reply
	// only is text that the request must contain. A request is its path, a line break and its body.
	only string
}

// The text that identifies the request of each kind of commit.
const (
	anyCommit = `"add-snapshot"`
	rewrite   = `"operation":"replace"`
	expiry    = `"remove-snapshots"`
)

// NewCatalog serves until the test ends.
func NewCatalog(t testing.TB, backendURL string) *Catalog {
	t.Helper()
	c := &Catalog{backend: proxyTo(t, backendURL), closed: t.Context().Done()}
	server := httptest.NewServer(http.HandlerFunc(c.serve))
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// SetDown sets whether every request fails with 503.
func (c *Catalog) SetDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
}

// RefuseCommits makes each commit to one table, named without its namespace, fail with 500 from now on.
func (c *Catalog) RefuseCommits(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refused = table
}

// HoldCommit holds the next commit of a snapshot until it is released.
func (c *Catalog) HoldCommit() *Trap { return c.arm(0, anyCommit) }

// HoldRewrite is [Catalog.HoldCommit] for a snapshot that replaces files.
func (c *Catalog) HoldRewrite() *Trap { return c.arm(0, rewrite) }

// HoldSchemaSwap holds the next commit that finishes a retype.
func (c *Catalog) HoldSchemaSwap() *Trap { return c.arm(0, `"set-current-schema"`) }

// HoldRemoval holds the next commit that only removes files.
func (c *Catalog) HoldRemoval() *Trap { return c.arm(0, `"operation":"delete"`) }

// HoldRewrites also holds the rewrites after the first, such as its retries.
func (c *Catalog) HoldRewrites() *Trap { return c.holdAll(rewrite) }

// HoldCommitTo is [Catalog.HoldCommit] for the table called "namespace.name".
func (c *Catalog) HoldCommitTo(table string) *Trap { return c.arm(0, pathOf(table)) }

// HoldCommitsTo also holds the table's commits after the first.
func (c *Catalog) HoldCommitsTo(table string) *Trap { return c.holdAll(pathOf(table)) }

func pathOf(table string) string { return "/" + strings.Replace(table, ".", "/tables/", 1) + "\n" }

func (c *Catalog) holdAll(only string) *Trap {
	trap := &catalogTrap{Trap: newTrap(), only: only}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed, c.all = trap, trap
	return trap.Trap
}

// MisanswerCommit lets the catalog apply a snapshot, and replaces its answer.
func (c *Catalog) MisanswerCommit(reply Reply) *Trap { return c.arm(reply, anyCommit) }

// MisanswerRewrite is [Catalog.MisanswerCommit] for a snapshot that replaces files.
func (c *Catalog) MisanswerRewrite(reply Reply) *Trap { return c.arm(reply, rewrite) }

func (c *Catalog) arm(reply Reply, only string) *Trap {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = &catalogTrap{Trap: newTrap(), reply: reply, only: only}
	return c.armed.Trap
}

// catch takes the armed trap if it is of the kind asked for.
func (c *Catalog) catch(holding bool, request string) *catalogTrap {
	c.mu.Lock()
	defer c.mu.Unlock()
	trap := c.armed
	if trap == nil || (trap.reply == 0) != holding || !strings.Contains(request, trap.only) {
		return nil
	}
	c.armed = nil
	return trap
}

func (c *Catalog) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	isCommit := r.Method == http.MethodPost && bytes.Contains(body, []byte(anyCommit))

	c.mu.Lock()
	down, refused := c.down, strings.HasSuffix(r.URL.Path, "/tables/"+c.refused)
	c.mu.Unlock()
	switch {
	case down:
		fail(w, http.StatusServiceUnavailable)
	case isCommit && refused:
		fail(w, http.StatusInternalServerError)
	case isCommit:
		c.commit(w, r, r.URL.Path+"\n"+string(body))
	default:
		c.backend.ServeHTTP(w, r)
	}
}

func (c *Catalog) commit(w http.ResponseWriter, r *http.Request, request string) {
	held := c.catch(true, request)
	c.mu.Lock()
	all := c.all
	c.mu.Unlock()
	if held != nil {
		held.hold(c.closed)
	} else if all != nil && strings.Contains(request, all.only) {
		all.wait(c.closed)
	}
	// As on a real network, a request that was sent arrives whether or not its sender still waits.
	answer := httptest.NewRecorder()
	c.backend.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
	if held != nil {
		held.answer.Store(new(strconv.Itoa(answer.Code)))
	}

	if answer.Code == http.StatusOK {
		if strings.Contains(request, rewrite) {
			c.Rewrites.Add(1)
		}
		if strings.Contains(request, expiry) {
			c.Expiries.Add(1)
		}
		if trap := c.catch(false, request); trap != nil {
			close(trap.sprung)
			c.misanswer(w, r, trap.reply)
			return
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func (c *Catalog) misanswer(w http.ResponseWriter, r *http.Request, reply Reply) {
	if reply > 0 {
		fail(w, int(reply))
		return
	}
	if reply == Silence {
		select {
		case <-r.Context().Done():
		case <-c.closed:
		}
	}
	panic(http.ErrAbortHandler)
}

func fail(w http.ResponseWriter, status int) {
	kind := map[int]string{
		http.StatusConflict:            "CommitFailedException",
		http.StatusInternalServerError: "CommitStateUnknownException",
		http.StatusServiceUnavailable:  "ServiceUnavailableException",
	}[status]
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"message":%q,"type":%q,"code":%d}}`, Injected, kind, status)
}
