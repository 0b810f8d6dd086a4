package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/store"
)

// Catalogs that ask more of a client than the REST specification does.

// request is what a quirk sees of a call. The fields of its body are those that create a table.
type request struct {
	*http.Request
	Schema     json.RawMessage
	Location   string
	Properties map[string]string
}

// quirkyLake has a REST catalog that answers with the quirk's status and message, unless that status is 0.
func quirkyLake(t *testing.T, quirk func(request) (status int, message string)) *lake {
	l := newLake(t, true)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, seen := get(io.ReadAll(r.Body)), request{}
		_ = json.Unmarshal(body, &seen)
		seen.Request, r.Body = r, io.NopCloser(bytes.NewReader(body))
		if status, message := quirk(seen); status != 0 {
			// Too long for the call to wait out.
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"message":%q}`, message)
			return
		}
		l.server.Config.Handler.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	l.cfg.Catalog.URL = front.URL
	l.reopen(nil)
	return l
}

func (l *lake) tryCreate() error {
	_, err := l.Tables().Create(l.Context(), tableName, dest.Definition{Schema: eventSchema(nil)})
	return err
}

// Each of these verdicts would drop reports, stop a table or start one afresh.
// Any other error is retried with back-off.
func TestThrottlingIsNeverTakenForAnAnswer(t *testing.T) {
	verdicts := []error{
		ledger.ErrNoTable, ledger.ErrBadFiles, ledger.ErrUnreadable, dest.ErrSchemaChanged, store.ErrUnsupported,
	}
	for _, status := range []int{http.StatusBadRequest, http.StatusTooManyRequests} {
		var untilThrottled atomic.Int64
		l := quirkyLake(t, func(request) (int, string) {
			if untilThrottled.Add(-1) == 0 {
				return status, "Rate exceeded"
			}
			return 0, ""
		})
		// throttle refuses the first request of a call, then the second, and so on until the call succeeds.
		throttle := func(what string, call func() error) {
			for n := int64(1); ; n++ {
				untilThrottled.Store(n)
				err := call()
				untilThrottled.Store(0)
				if err == nil && n > 1 {
					return
				}
				isVerdict := slices.ContainsFunc(verdicts, func(verdict error) bool { return errors.Is(err, verdict) })
				text := fmt.Sprint(err)
				if isVerdict || !strings.Contains(text, "Rate exceeded") || strings.Contains(text, "catalog.location") {
					t.Fatalf("%s, with %d for request %d: %v", what, status, n, err)
				}
			}
		}
		throttle("create", l.tryCreate)
		l.create()
		throttle("evolve", func() error {
			_, err := l.Tables().Evolve(l.Context(), l.table, withColumn(l.table, "added"), nil)
			return err
		})
		change := l.appendOf(0, 3)
		throttle("commit", func() error {
			head, err := l.Destination(l.cfg).Load(l.Context(), tableName)
			if err != nil {
				return err
			}
			return l.swap(head, change)
		})
		l.expectIDs(span(0, 3))

		get(l.Tables().Create(l.Context(), "db.nested.events", dest.Definition{Schema: eventSchema(nil)}))
		throttle("list", func() error {
			names, err := l.Tables().List(l.Context(), "db.")
			if err == nil {
				expect(t, "tables", names, []string{tableName, "db.nested.events"})
			}
			return err
		})
	}
}

func TestACatalogThatWantsALocationIsGivenOne(t *testing.T) {
	l := quirkyLake(t, func(r request) (int, string) {
		if r.Schema != nil && r.Location == "" {
			return http.StatusBadRequest, "no place was named"
		}
		return 0, ""
	})
	expectError(t, l.tryCreate(), tableName, "no place was named", "catalog.location")

	base := "file://" + t.TempDir()
	l.cfg.Catalog.Location = base + "/"
	l.reopen(nil)
	l.create()
	l.commit(l.appendOf(0, 3))
	l.expectIDs(span(0, 3))
	expect(t, "location", l.theirs().Location(), base+"/db/events")
}

func TestPropertiesThatACatalogRefusesCanBeLeftOut(t *testing.T) {
	l := quirkyLake(t, func(r request) (int, string) {
		if r.Schema != nil && len(r.Properties) > 0 {
			return http.StatusBadRequest, fmt.Sprint("forbidden: ", slices.Sorted(maps.Keys(r.Properties)))
		}
		return 0, ""
	})
	ours := []string{
		table.ManifestMergeEnabledKey, table.PropertyFormatVersion, "icefence.created-by",
		table.MetadataDeleteAfterCommitEnabledKey,
	}
	expectError(t, l.tryCreate(), tableName, fmt.Sprint("forbidden: ", ours), "catalog.omit-properties")

	l.cfg.Catalog.OmitProperties = ours
	l.reopen(nil)
	l.create()
	l.commit(l.appendOf(0, 3))
	l.expectIDs(span(0, 3))
}

func TestATableIsCreatedWithoutTheRightToCreateItsNamespace(t *testing.T) {
	l := quirkyLake(t, func(r request) (int, string) {
		if r.Method == http.MethodPost && r.URL.Path == "/v1/namespaces" {
			return http.StatusForbidden, "not for this role"
		}
		return 0, ""
	})
	expectError(t, l.tryCreate(), "namespace", "not for this role")
	must(l.other.CreateNamespace(l.Context(), tableID[:1], nil))
	l.create()
	expect(t, "UUID", l.table.UUID, l.theirs().Metadata().TableUUID().String())
}

func TestACreatedTableIsDescribedWithTheCatalogsFieldIDs(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		const sent, given = 12, 4
		l.createWith(eventSchema(nil), specOf(sent, "source", iceberg.IdentityTransform{}))
		name, _ := l.table.Schema.FindColumnName(given)
		expect(l, "the renumbered field", name, "_kafka.partition")
		expect(l, "the partition's source", l.table.Spec.Field(0).SourceID(), given)
		expect(l, "the schema", l.table.Schema.String(), l.theirs().Schema().String())
	})
}

func TestNoTagBranchOrRetentionIsEverSet(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.create()
		l.commit(l.appendOf(0, 3))
		l.addColumn("added")
		l.commit(moveOf(control.Skip, "t", 1, control.Offsets{0: 5}))
		head := l.commit(moveOf(control.Replay, "t", 2, control.Offsets{0: 1}))

		meta := l.theirs().Metadata()
		expect(l, "references", maps.Collect(meta.Refs()), map[string]table.SnapshotRef{
			table.MainBranch: {SnapshotID: head, SnapshotRefType: table.BranchRef},
		})
		expect(l, "properties", slices.Sorted(maps.Keys(meta.Properties())), []string{
			table.ManifestMergeEnabledKey, "icefence.created-by", "icefence.deletes.sink:main",
			"icefence.progress.sink:main", table.MetadataDeleteAfterCommitEnabledKey,
		})
	})
}
