//go:build bench && linux

package scale

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// slowCatalog is a REST catalog of one namespace, which takes a fixed time for each call and next to no CPU.
// Apache Iceberg's starts a process for each local file, and would measure itself on the cores that it
// shares with icefence.
type slowCatalog struct {
	URL       string
	warehouse string

	mu     sync.Mutex
	tables map[string]table.Metadata
	// calls counts by table.
	calls map[string]int
	// allCalls and commits count for all tables.
	allCalls, commits int
}

func newSlowCatalog(t *testing.T, latency time.Duration) *slowCatalog {
	c := &slowCatalog{warehouse: t.TempDir(), tables: map[string]table.Metadata{}, calls: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/config", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(struct{}{})
	})
	mux.HandleFunc("GET /v1/namespaces/{ns}/tables", func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		identifiers := []map[string]any{}
		for name := range c.tables {
			identifiers = append(identifiers, map[string]any{"namespace": []string{r.PathValue("ns")}, "name": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"identifiers": identifiers})
	})
	for pattern, handle := range map[string]func(*http.Request, string) (table.Metadata, int){
		"POST /v1/namespaces/{ns}/tables":         c.create,
		"GET /v1/namespaces/{ns}/tables/{table}":  c.load,
		"POST /v1/namespaces/{ns}/tables/{table}": c.commit,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(latency)
			c.mu.Lock()
			c.calls[r.PathValue("table")]++
			c.allCalls++
			meta, status := handle(r, r.PathValue("table"))
			c.mu.Unlock()
			body := map[string]any{
				"error": map[string]any{"message": http.StatusText(status), "type": "Refused", "code": status},
			}
			w.WriteHeader(status)
			if status == http.StatusOK {
				body = map[string]any{
					"metadata-location": meta.Location() + "/metadata/in-memory.metadata.json", "metadata": meta,
				}
			}
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

func (c *slowCatalog) callsBesides(name string) (calls int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, count := range c.calls {
		calls += count
	}
	return calls - c.calls[name]
}

func (c *slowCatalog) totals() (calls, commits int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.allCalls, c.commits
}

func (c *slowCatalog) load(_ *http.Request, name string) (table.Metadata, int) {
	if c.tables[name] == nil {
		return nil, http.StatusNotFound
	}
	return c.tables[name], http.StatusOK
}

func (c *slowCatalog) create(r *http.Request, _ string) (table.Metadata, int) {
	var request struct {
		Name       string
		Schema     *iceberg.Schema
		Properties iceberg.Properties
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || c.tables[request.Name] != nil {
		return nil, http.StatusConflict
	}
	meta, err := table.NewMetadata(request.Schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder,
		"file://"+filepath.Join(c.warehouse, request.Name), request.Properties)
	return c.store(request.Name, meta, err)
}

func (c *slowCatalog) commit(r *http.Request, name string) (table.Metadata, int) {
	var request struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || c.tables[name] == nil {
		return nil, http.StatusBadRequest
	}
	for _, requirement := range request.Requirements {
		if requirement.Validate(c.tables[name]) != nil {
			return nil, http.StatusConflict
		}
	}
	meta, err := table.UpdateTableMetadata(c.tables[name], request.Updates, "")
	c.commits++
	return c.store(name, meta, err)
}

func (c *slowCatalog) store(name string, meta table.Metadata, err error) (table.Metadata, int) {
	if err != nil {
		return nil, http.StatusBadRequest
	}
	c.tables[name] = meta
	return meta, http.StatusOK
}
