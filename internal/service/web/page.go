package web

import (
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/icefence/icefence/internal/status"
)

//go:embed page
var assets embed.FS

// askInterval spaces the status requests to the leader, each of which adds an answer to the control topic.
const askInterval = 5 * time.Second

// servePage also serves the page to a request without a token. The page holds no data, and prompts for the token.
func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	code, reason := s.guard.admit(r)
	if code != http.StatusOK && code != http.StatusUnauthorized {
		http.Error(w, reason, code)
		return
	}
	page, _ := assets.ReadFile("page/index.html") // It is embedded.
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	respond(w, code)
	_, _ = w.Write(page) // The client has gone.
}

func respond(w http.ResponseWriter, code int) {
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(code)
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, ".js") {
		// The system's MIME table may give another type, for which browsers refuse to load a module.
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeFileFS(w, r, assets, "page/"+r.PathValue("file"))
}

// state is what the page shows. Only the page of the same release reads it.
type state struct {
	Name       string       `json:"name"`
	Version    string       `json:"version"`
	ServedBy   string       `json:"served_by"`
	NowMs      int64        `json:"now_ms"`
	IntervalMs int64        `json:"interval_ms"`
	Group      status.Group `json:"group"`
	// Gap says why the group's details are missing, if they are.
	Gap      string   `json:"gap,omitempty"`
	Timeline []sample `json:"timeline"`
}

func (s *Server) serveState(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	code, reason := s.guard.admit(r)
	var answer any = map[string]string{"error": reason}
	if code == http.StatusOK {
		answer = s.state()
	}
	respond(w, code)
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}

func (s *Server) state() state {
	p := s.source.Status()
	shown := state{
		Name: s.source.Group, Version: s.source.Version, NowMs: time.Now().UnixMilli(),
		IntervalMs: s.source.Interval.Milliseconds(), Timeline: s.timeline.all(),
	}
	if p.Worker != nil {
		shown.ServedBy = p.Worker.Name
	}
	if p.Coordinator != nil {
		shown.ServedBy = p.Coordinator.Name
	}
	if p.Coordinator != nil && p.Coordinator.Leading {
		shown.Group = p.Coordinator.Brief()
	} else {
		shown.Group, shown.Gap = s.remote.describe(s.life, s.source.AskLeader)
	}
	shown.Group = shown.Group.WithCommands("")
	// The page must agree with this process's /healthz.
	shown.Group.Symptoms = p.Symptoms(time.Now())
	shown.Group.Healthy = len(shown.Group.Symptoms) == 0
	return shown
}

// remote caches the status of a group that this process does not lead.
type remote struct {
	mu     sync.Mutex
	asking bool
	askAt  time.Time
	group  status.Group
	gap    string
}

// describe returns the cached status, and refreshes it in the background with one request at a time.
// So the leader is asked only while someone views the page.
func (r *remote) describe(
	ctx context.Context, ask func(context.Context) (status.Group, error),
) (group status.Group, gap string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.askAt) > time.Minute {
		r.group, r.gap = status.Group{At: time.Now()}, "Asking the leader…"
	}
	if !r.asking && !time.Now().Before(r.askAt) {
		r.asking, r.askAt = true, time.Now()
		go func() {
			group, err := ask(ctx)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.asking, r.askAt, r.group, r.gap = false, time.Now().Add(askInterval), group, ""
			if err != nil {
				r.group, r.gap = status.Group{At: time.Now()}, status.Sentence("Cannot describe the group: %v", err)
			}
		}()
	}
	return r.group, r.gap
}
