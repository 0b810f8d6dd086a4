package catalog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/spec"
)

// foreignFields has what iceberg-go rounds, spells otherwise or drops.
var foreignFields = []string{
	`{"id":20,"name":"big","required":false,"type":"long",` +
		`"initial-default":9007199254740993,"write-default":-9223372036854775807}`,
	`{"id":21,"name":"price","required":false,"type":"decimal(38,2)",` +
		`"write-default":123456789012345678901234567890.10}`,
	`{"id":22,"name":"ratio","required":false,"type":"double","initial-default":1.0,` +
		`"write-default":1.0E21,"doc":"","x-unit":"<m>"}`,
	`{"id":23,"name":"nested","required":false,"type":{"type":"list","element-id":24,` +
		`"element-required":false,"x-hint":1,` +
		`"element":{"type":"struct","fields":[{"id":25,"name":"n","required":false,` +
		`"type":"long","write-default":9007199254740995}]}}}`,
	`{"id":26,"name":"all","required":false,"type":{"type":"map","key-id":27,` +
		`"key":"long","value-id":28,"value":"long",` +
		`"value-required":true},"write-default":{"keys":[9007199254740997],"values":[1]}}`,
}

const narrowField = `{"id":29,"name":"narrow","required":false,"type":"int","x-owner":"ann"}`

// withForeignParts edits a table's metadata as another engine might have written it, and returns the
// parts that must last.
func withForeignParts(text []byte) ([]byte, []string) {
	var meta map[string]json.RawMessage
	must(json.Unmarshal(text, &meta))
	id := string(meta["current-snapshot-id"])
	fields := strings.Join(append([]string{narrowField}, foreignFields...), ",")
	meta["schemas"] = bytes.Replace(meta["schemas"], []byte(`"fields":[`), []byte(`"fields":[`+fields+","), 1)
	meta["last-column-id"] = []byte("29")
	meta["x-vendor"] = []byte(`{"n":18446744073709551617}`)
	meta["statistics"] = []byte(`[{"snapshot-id":` + id +
		`,"statistics-path":"s3://b/s","file-size-in-bytes":9,"file-footer-size-in-bytes":4,` +
		`"blob-metadata":[{"type":"t","snapshot-id":` + id + `,"sequence-number":1,"fields":[1]}]}]`)
	parts := []string{string(meta["statistics"]), `"x-vendor":` + string(meta["x-vendor"])}
	for member, before := range map[string]string{
		"snapshots": `"snapshot-id"`, "refs": `"snapshot-id"`, "partition-specs": `"spec-id"`,
		"sort-orders": `"order-id"`, "snapshot-log": `"snapshot-id"`,
	} {
		part := fmt.Sprintf(`"x-in-%s":1.50`, member)
		meta[member] = bytes.Replace(meta[member], []byte(before), []byte(part+","+before), 1)
		parts = append(parts, part)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	must(encoder.Encode(meta))
	return out.Bytes(), parts
}

// expectForeignFields counts their copies. Members may come in any order, but each number must keep its spelling.
func expectForeignFields(t *testing.T, text string, copies int) {
	t.Helper()
	sorted := func(text string) string {
		var value any
		in := json.NewDecoder(strings.NewReader(text))
		in.UseNumber()
		must(in.Decode(&value))
		return string(get(json.Marshal(value)))
	}
	for _, field := range foreignFields {
		expect(t, field, strings.Count(sorted(text), sorted(field)), copies)
	}
	expect(t, "the unknown member of a widened column", strings.Count(text, `"x-owner":"ann"`), copies)
}

func (l *lake) metadataPath() string {
	return strings.TrimPrefix(l.theirs().MetadataLocation(), "file://")
}

// grow widens one column and adds another.
func (l *lake) grow() error {
	base := get(l.Tables().Describe(l.Context(), tableName))
	fields := append(base.Schema.Fields(),
		iceberg.NestedField{ID: base.LastFieldID + 1, Name: fmt.Sprint("c", base.LastFieldID), Type: types.String})
	fields[0].Type = types.Int64
	_, err := l.Tables().Evolve(l.Context(), base, iceberg.NewSchema(0, fields...), nil)
	return err
}

func (l *lake) expectExactDefaults() {
	l.Helper()
	schema := get(l.Tables().Describe(l.Context(), tableName)).Schema
	of := func(id int) iceberg.NestedField {
		field, _ := schema.FindFieldByID(id)
		return field
	}
	expect(l, "defaults", []any{
		of(20).InitialDefault, of(20).WriteDefault, of(21).WriteDefault, of(25).WriteDefault, of(26).WriteDefault,
	}, []any{
		int64(9007199254740993), int64(-9223372036854775807), "123456789012345678901234567890.10",
		int64(9007199254740995),
		map[string]any{"keys": []any{int64(9007199254740997)}, "values": []any{1.0}},
	})
}

func TestMetadataThatIsNotOursPassesThroughExactly(t *testing.T) {
	l := newLake(t, false)
	l.create("format-version", "3")
	l.fill(0, 1)
	edited, parts := withForeignParts(get(os.ReadFile(l.metadataPath())))
	must(os.WriteFile(l.metadataPath(), edited, 0o600))
	l.reopen(nil)

	schemas := 1
	for offset := int64(1); offset < 7; offset++ {
		if offset%2 == 0 {
			must(l.grow())
			schemas++
		}
		if offset == 4 {
			l.reopen(nil)
		}
		l.fill(offset, offset+1)
		l.expectExactDefaults()
		text := string(get(os.ReadFile(l.metadataPath())))
		for _, part := range parts {
			expect(t, part, strings.Count(text, part), 1)
		}
		expectForeignFields(t, text, schemas)
		expect(t, "schemas in which the column is not widened", strings.Count(text, narrowField), 1)
	}

	// What is removed stays removed.
	l.keep(2)
	l.expireAll()
	text := string(get(os.ReadFile(l.metadataPath())))
	expect(t, "an expired snapshot, or its statistics", strings.Contains(text, "x-in-snapshots") ||
		strings.Contains(text, "s3://b/s"), false)
	expect(t, "rows", l.ids(table.WithSelectedFields("id")), span(0, 7))
}

func TestARESTCatalogIsSentTheColumnsAsItGaveThem(t *testing.T) {
	l := newLake(t, false)
	l.create("format-version", "3")
	l.fill(0, 1)
	edited, _ := withForeignParts(get(os.ReadFile(l.metadataPath())))
	var sent string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			sent = string(bodyOf(request{Request: r}))
		}
		fmt.Fprintf(w, `{"metadata-location":"here","metadata":%s}`, edited)
	}))
	defer server.Close()
	l.cfg = &config.Config{
		Deployment: spec.Deployment{Group: testGroup}, Catalog: dest.CatalogSettings{URL: server.URL},
	}
	l.reopen(nil)

	// The second time, the table is known from the answer to the first commit.
	for range 2 {
		l.expectExactDefaults()
		must(l.grow())
		expectForeignFields(t, sent, 1)
		expect(t, "the column is not widened", strings.Contains(sent, narrowField), false)
	}
}
