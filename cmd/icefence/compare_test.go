package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/admin/compare"
	"github.com/icefence/icefence/internal/admin/preview"
)

type previewed struct {
	Tables []struct {
		Rows int64 `json:"row_count"`
		preview.Columns
	}
	Warnings []compare.Warning
}

func (g *testGroup) previewOf(records ...string) (shown previewed) {
	g.Helper()
	input := filepath.Join(g.TempDir(), "in.jsonl")
	g.must(os.WriteFile(input, []byte(strings.Join(records, "\n")), 0o600))
	g.must(json.Unmarshal([]byte(g.cli(0, "preview", "--json", "--input", input)), &shown))
	return shown
}

func TestPreviewWarnsOfExactlyThePathsThatMatchNothing(t *testing.T) {
	const record = `{"type":"a","userId":7,"user":{"email":"x","name":null},"items":[{"price":1}],` +
		`"http.method":"GET","attrs":{"k1":{"secret":1,"n":2}},"by_user":{"ada":1},` +
		`"by_day":{"2026-01-02":{"token":1,"n":2}}}`
	g := newTestGroup(t, 1)
	// want gives each warning's suggestion.
	for settings, want := range map[string]map[string]string{
		"columns: {exclude: [USER.email, items.price, items.element.price, http.method, attrs.k1]}": {},
		"columns: {include: [user, type], exclude: [items.price], rename: {user.name: nick}}":       {},
		"columns: {types: {user.name: string, items.element.price: double, http.method: string}}":   {},
		"columns: {exclude: [attrs.value.secret], types: {attrs: 'map<string,struct<n: long>>'}}":   {},
		"columns: {copy: {value.user.email: mail, offset: o}, set: {site: eu}, types: {o: string, site: string}}\n" +
			"partition-by: [day(_kafka.timestamp), mail]\ndrop-if: has(value.user) && value.type == 'b'": {},

		"columns: {exclude: [user.emial, email, user_email, user.phone]}": {
			"user.emial": "user.email", "email": "user.email", "user_email": "user.email", "user.phone": "",
		},
		"columns: {exclude: [attrs.value.secret]}":                  {"attrs.value.secret": ""},
		"columns: {exclude: [by_user, by_user.adda]}":               {"by_user.adda": ""},
		"columns: {include: [type, usr], rename: {typ: kind}}":      {"usr": "user", "typ": "type"},
		"columns: {rename: {userId: uid}, exclude: [uid]}":          {"uid": "userId"},
		"columns: {rename: {userId: uid}, types: {userId: string}}": {"userId": "uid"},
		"columns: {types: {item.price: double}, units: {ts: ms}}":   {"item.price": "items.price", "ts": ""},
		"columns: {copy: {value.typo: a, key.id: b, headers.h: c}}\nkey-format: json": {
			"value.typo": "value.type", "key.id": "", "headers.h": "",
		},
		"columns: {exclude: [by_day.value.token, by_day.value.other]}": {"by_day.value.other": ""},
		"properties: {format-version: '3'}\n" +
			"columns: {types: {user: variant, user.email: string}, exclude: [user.name]}": {"user.email": ""},
		"drop-if: has(value.userid)": {"value.userid": "value.userId"},
	} {
		g.settings = "topic: in\ntable: db.t\n" + settings + "\n"
		got := map[string]string{}
		for _, warning := range g.previewOf(record).Warnings {
			_, near, _ := strings.Cut(warning.Message, "did you mean ")
			got[warning.Entry] = strings.Trim(near, `"?`)
			if leaks := strings.Contains(warning.Message, "leak"); leaks != (warning.Setting == "columns.exclude") {
				t.Errorf("%s: %s", warning.Setting, warning.Message)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", settings, diff)
		}
	}
}

func TestPathsAreComparedInChangesKeyedTablesAndArchives(t *testing.T) {
	const change = `{"op":"c","source":{"connector":"postgresql"},"after":{"id":1,"email":"x"}}`
	const excludes = "columns: {exclude: [after.email, email, _cdc.ts]}\n"
	archives := "archive: {url: " + t.TempDir() + ", encoding: parquet}\n"
	g := newTestGroup(t, 1)
	for _, test := range []struct{ settings, record, want string }{
		{"table: db.t\nunwrap: debezium\n" + excludes, change, "after.email"},
		{"table: db.t\nmirror: debezium\nkey: id\n" + excludes, change, "after.email"},
		{"table: db.t\n" + excludes, "not JSON", ""},
		{archives + "format: json\ncolumns: {exclude: [op, ops]}\n", change, "ops"},
	} {
		g.settings = "topic: in\n" + test.settings
		var got string
		for _, warning := range g.previewOf(test.record).Warnings {
			got += warning.Entry
		}
		if got != test.want {
			t.Errorf("%swarns of %q", test.settings, got)
		}
	}
	g.settings = "topic: in\ntable: db.t\nkey: idd\norder: version\n"
	g.produce(0, `{"id":1,"versions":2}`)
	g.wantText(g.check(0), `warn settings db.t: key has "idd"`, `did you mean "id"?`, `order has "version"`)
}

func TestAPathOfATemplateNeedMatchInOnlyOneOfItsTables(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic: in\ntable: ev.{value.type}\ncolumns: {exclude: [email, phone]}\n" +
		"overrides: {ev.order: {columns: {types: {totl: double}}}}\n"
	var got []string
	for _, warning := range g.previewOf(`{"type":"user","email":"x"}`, `{"type":"order","total":1}`).Warnings {
		got = append(got, warning.Table+" "+warning.Entry)
	}
	if diff := cmp.Diff([]string{" phone", "ev.order totl"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCheckAndPreviewSayWhatATableOverrules(t *testing.T) {
	g := newTestGroup(t, 1)
	const base = "topic: in\ntable: db.t\n"
	g.settings = base + "partition-by: region\n" +
		"properties: {owner-token: hidden1, write.parquet.compression-codec: gzip}\n"
	g.produce(0, `{"n":1,"unit price":2,"ts":1769850000000,"region":3,"tags":[1],"email":"x","e":"a","E":1}`)
	g.cli(0, "run", "--once")
	g.wantText(g.check(0), "ok settings g: they agree with what exists; sampled records: 1")

	g.settings = base + "partition-by: [region, 'bucket(4,n)']\ncolumns:\n  exclude: [emial]\n  units: {ts: ms}\n" +
		"  types: {n: long, unit price: 'decimal(12,2)', region: string, tags: list<double>,\n" +
		"    e: string, E: long}\n" +
		"properties: {owner-token: hidden2, write.parquet.compression-codec: snappy, format-version: '2', a: b}\n"
	want := []string{
		`columns.exclude has "emial", which matches no field of the sampled records and no column`,
		"That is a likely leak", `did you mean "email"?`,
		`columns.types asks for decimal(12,2), but the existing column "unit price" is a long`,
		`icefence retype --table db.t --column 'unit price' --to 'decimal(12,2)' --config `,
		"--column tags.element --to double", "--column ts --to timestamptz --unit ms",
		"remove the hint, since column region is a partition column",
		"partition-by has bucket(4,n), but only applies to a new table, and this one is partitioned by region",
		`has "gzip" in place of "snappy"`, `"owner-token", but only applies to a new table, and this one has another`,
		`"a", but only applies to a new table, and this one does not have it`,
	}
	for _, text := range []string{g.cli(0, "check"), g.cli(0, "preview")} {
		g.wantText(text, want...)
		if count := strings.Count(strings.ToLower(text), "warn"); count != 9 || strings.Contains(text, "hidden") {
			t.Errorf("%d warnings:\n%s", count, text)
		}
	}

	// The printed command works as it stands, and ends its warning.
	command := regexp.MustCompile(`icefence (retype .*tags.element.*)`).FindStringSubmatch(g.cli(0, "check"))
	var stdout lockedBuffer
	if execute(g.Context(), strings.Fields(command[1]+" --yes"), nil, nil, &stdout, &stdout) != 0 ||
		strings.Contains(g.cli(0, "check"), "tags.element") {
		t.Errorf("%s gives:\n%s", command[0], &stdout)
	}

	// A coordinator may have no right to read the topic. The table's columns still give the typo away.
	reads := g.cluster.Fault(kfake.Fault{Observe: true, Count: -1, Keys: []kmsg.Key{kmsg.Fetch}, Topic: "in"})
	g.wantText(g.check(0, "--role", "coordinator"), `has "emial", which matches no column. That is a likely leak`)
	if reads.Hits() > 0 {
		t.Errorf("check fetched %d times", reads.Hits())
	}
}

func TestPreviewShowsGuessesRescuesAndWidenings(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "columns: {types: {id: long}}\n"
	g.produce(0, `{"id":1,"price":20,"ms":12,"e":"trade","E":17}`)
	g.cli(0, "run", "--once")

	table := g.previewOf(`{"price":19.99}`, `{"ms":"n/a"}`, `{"ms":"none"}`).Tables[0]
	rescued := []preview.Rescued{
		{Column: "ms", Type: "long", Fits: "string", Values: 2},
		{Column: "price", Type: "long", Fits: "double", Values: 1},
	}
	if diff := cmp.Diff(rescued, table.Rescued); diff != "" || table.Rows != 3 {
		t.Errorf("%d rows:\n%s", table.Rows, diff)
	}
	if len(table.Widenings) != 1 || table.Widenings[0].Column != "price" || table.Widenings[0].To != "double" {
		t.Errorf("the widenings are %+v", table.Widenings)
	}
	if strings.Join(table.Guessed, " ") != "price ms e E_2" || !cmp.Equal(table.Keys, map[string]string{"E_2": "E"}) {
		t.Errorf("guessed %v, with the keys %v", table.Guessed, table.Keys)
	}

	// Under stop, a record that waits for its widening stops nothing, and no other value is rescued.
	g.produce(0, `{"price":19.99}`, `{"ms":"n/a"}`)
	g.wantText(g.cli(0, "preview"), "RESCUED VALUES", "HOLDS THE KEY", "guessed from values: price, ms, e,")
	g.wantText(g.cli(0, "preview", "--dead-letters", "stop"), "Column price would widen to double", "19.99",
		"Topic in would stop at 0:2 ")
}
