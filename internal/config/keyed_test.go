package config

import (
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/spec"
)

func TestKeyedPipelinesHaveTheirOwnDefaults(t *testing.T) {
	cfg := mustLoad(t, base+`
format: connect-json
pipelines:
  users: {topic: users, table: app.users, key: [tenant, id], order: version}
  mirror:
    topic-regex: pg\.(.*)
    table: cdc.{1}
    mirror: debezium
    debezium: {unavailable: NULL}
    overrides:
      cdc.log: {mirror: ~, unwrap: debezium}
      cdc.people: {key: email, deletes-table: private.gone, dead-letters: table, tombstones: skip}
`, Sources{Needs: needAll})
	for topic, want := range map[string][]any{
		"users":     {true, "raw", "stop", "delete", "app.users_deletes", false},
		"pg.orders": {true, "connect-json", "stop", "delete", "cdc_deletes.orders", true},
		"pg.people": {true, "connect-json", "table", "skip", "private.gone", true},
		"pg.log":    {false, "connect-json", "table", "skip", "", false},
	} {
		p := cfg.PipelinesOf(topic)[0]
		same(t, want, []any{
			cfg.IsKeyed(p.Table), p.KeyFormat, p.DeadLetters.To, p.Tombstones, cfg.DeletesTableOf(p.Table),
			p.NullUnavailable,
		})
		if p.Keyed() {
			same(t, p.Table, cfg.MainTable(p.DeletesTable))
			same(t, []bool{true, true, false},
				[]bool{cfg.Covers(p.DeletesTable), cfg.FeedsOf(topic)(p.DeletesTable), cfg.IsKeyed(p.DeletesTable)})
			same(t, spec.MainBranch, cfg.BranchOf(p.DeletesTable))
			same(t, p.Upkeep, cfg.UpkeepOf(p.DeletesTable))
		}
	}
	same(t, false, cfg.IsDeletesTable("cdc_deletes.log") || cfg.IsDeletesTable("cdc_deletes.people"))
	same(t, []string{"app.users", "app.users_dead_letters", "app.users_deletes"}, cfg.TablesOf("users"))
}

func TestASourceTableMayHaveAnyName(t *testing.T) {
	const mirror = base + "topic-regex: '.*'\ntable: 'cdc.{topic}'\nmirror: debezium\n"
	topics := []string{"orders", "orders_deletes", "orders_dead_letters"}
	cfg := mustLoad(t, mirror, Sources{Needs: needAll})
	same(t, map[string]string{}, cfg.Clashes(topics))
	for _, topic := range topics {
		table := "cdc." + topic
		same(t, []string{table, "cdc_deletes." + topic}, cfg.TablesOf(topic))
		same(t, []any{true, false, table}, []any{cfg.IsKeyed(table), cfg.HoldsDeadLetters(table), cfg.MainTable(table)})
		same(t, false, cfg.HoldsDeadLetters("cdc_deletes."+topic))
	}
	for setting, topic := range map[string]string{
		"dead-letters: table": "orders_dead_letters", "deletes-table: 'cdc.{topic}_deletes'": "orders_deletes",
	} {
		clashes := mustLoad(t, mirror+setting, Sources{Needs: needAll}).Clashes(topics)
		if len(clashes) != 1 || !strings.Contains(clashes[topic], "whose name is kept for") {
			t.Errorf("with %s, the clashes are %v", setting, clashes)
		}
	}
}

func TestOnlyAKeyOrAMirrorChangesTheRouting(t *testing.T) {
	seen := map[string]string{}
	for _, setting := range []string{"", "key: a", "key: a\norder: b", "key: [a, b]", "mirror: debezium"} {
		hash := mustLoad(t, base+"topic: t\ntable: n.t\n"+setting, Sources{Needs: needAll}).RoutingOf("t")
		if other, taken := seen[hash]; taken {
			t.Errorf("%q and %q have the same routing", setting, other)
		}
		seen[hash] = setting
	}
	same(t, "key: [a, b]",
		seen[mustLoad(t, base+"topic: t\ntable: n.t\nkey: [b, a]", Sources{Needs: needAll}).RoutingOf("t")])
}

func TestKeyedSettingsThatCannotWorkAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"table: 'n.{value.t}', key: id":                                         "cannot be named by {value.t}",
		"table: 'n.{headers.t}', mirror: debezium":                              "cannot be named by {headers.t}",
		"table: n.t, key: id, unwrap: debezium":                                 "set mirror to debezium",
		"table: n.t, order: v":                                                  "order: it is for a keyed table",
		"table: n.t, tombstones: delete":                                        "delete is for a keyed table",
		"table: n.t, key: id, tombstones: keep":                                 "no rows for tombstones",
		"table: n.t, key: id, order: ID":                                        "is part of the key",
		"table: n.t, key: []":                                                   "the value is empty",
		"table: n.t, key: a..b":                                                 "is not a field",
		"table: n.t, key: [id, ID]":                                             "is listed twice",
		"table: n.t, key: _kafka.offset":                                        "where a record came from",
		"table: n.t, key: id, columns: {exclude: _kafka}":                       "needs _kafka",
		"table: n.t, key: a.id, columns: {exclude: a}":                          "which key needs",
		"table: n.t, key: id, order: v, columns: {include: id}":                 "which order needs",
		"table: n.t, key: id, columns: {rename: {id: nr}}":                      `turns "id" into "nr"`,
		"table: n.t, key: id, properties: {format-version: 1}":                  "cannot delete rows",
		"table: n.t, mirror: debezium, key-format: raw":                         "a raw key has none",
		"table: n.t, mirror: debezium, format: raw":                             "format raw has no fields",
		"table: n.t, mirror: debezium, columns: {rename: {_cdc: c}}":            "cannot be changed",
		"table: n.t, key: id, deletes-table: n.t":                               "the keyed table itself",
		"table: 'n.{topic}', key: id, deletes-table: n.d":                       "as in n_deletes.{topic}",
		"table: n.t, key: id, deletes-table: n.t_dead_letters":                  "a name for dead letters",
		"table: n.t, key: id}, q: {topic: u, table: n.t":                        "need the same key",
		"table: n.t, key: id}, q: {topic: u, table: n.t_deletes":                "is the deletes table of n.t",
		"archive: {url: 's3://b/a', records: 5}, key: id":                       "an archive keeps every record",
		"table: 'n.{key}', overrides: {n.a: {key: id}}":                         "all or none must be keyed",
		"table: n.t, mirror: debezium, format: avro, schema: {file: a.avsc}":    "describes only the value",
		"table: n.t, key: nr, columns: {include: id, rename: {id: nr}}":         "",
		"table: n.t, key: id, columns: {include: name, copy: {key: id}}":        "",
		"table: 'n.{topic}', key: id, order: v, overrides: {n.t: {key: null}}":  "",
		"table: 'n.{topic}', key: id, overrides: {n.t: {deletes-table: n.own}}": "",
	} {
		_, err := load(t, base+"pipelines: {p: {topic: t, "+settings+"}}", Sources{Needs: needAll})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
