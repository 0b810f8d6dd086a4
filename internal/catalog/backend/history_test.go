package backend

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

func emptyTable(t *testing.T) table.Metadata {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/t", nil)
	if err != nil {
		t.Fatal(err)
	}
	return meta
}

var base = Table{Location: "before"}

func TestRememberedMetadataIsBounded(t *testing.T) {
	var r recent
	first := emptyTable(t)
	r.remember(base, Table{Metadata: first, Location: "old", Bytes: 1})
	r.remember(base, Table{Metadata: first, Location: "new", Bytes: maxRecentBytes / 2})
	r.remember(base, Table{Metadata: emptyTable(t), Location: "second", Bytes: maxRecentBytes / 2})
	if r.at("old").Metadata != nil || r.at("new").Metadata == nil {
		t.Error("a table's last version is not the only one remembered")
	}
	r.remember(base, Table{Metadata: emptyTable(t), Location: "third", Bytes: 1})
	if r.at("new").Metadata != nil || r.at("second").Metadata == nil || r.at("third").Metadata == nil {
		t.Error("the oldest did not make room")
	}
}

func TestALocationAloneDoesNotNameAVersion(t *testing.T) {
	meta, d := emptyTable(t), restDriver{recent: &recent{}}
	d.recent.remember(base, Table{Metadata: meta, Location: "here", Bytes: 1})
	for later, want := range []table.Metadata{meta, nil} {
		known := d.cached(fmt.Appendf(nil,
			`{"metadata-location":"here","metadata":{"table-uuid":%q,"last-updated-ms":%d}}`,
			meta.TableUUID(), meta.LastUpdatedMillis()+int64(later)))
		if known.Metadata != want {
			t.Errorf("a version %d ms later is known: %t", later, known.Metadata != nil)
		}
	}
}

func FuzzWithoutHistory(f *testing.F) {
	f.Add([]byte(`{"a": [1, {"refs": 2}], "snapshots": [{}], "b\n": null, "refs": {}}`))
	f.Add([]byte(`{"a":`))
	f.Fuzz(func(t *testing.T, text []byte) {
		trimmed, err := withoutHistory(text)
		var got, want map[string]any
		if json.Unmarshal(text, &want) != nil || want == nil || !utf8.Valid(text) {
			return
		}
		for _, name := range historyMembers {
			delete(want, name)
		}
		if err != nil || json.Unmarshal(trimmed, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s: %v", text, trimmed, err)
		}
	})
}
