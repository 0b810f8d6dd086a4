//go:build itest

package itest

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/icefence/icefence/internal/manualtest"
	"github.com/icefence/icefence/itest/internal/connect"
	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/postgres"
	"github.com/icefence/icefence/itest/internal/wait"
)

const mirrorGuide = "mirror-postgresql.md"

func guidePath(name string) string { return filepath.Join(installed.Root(), "docs", "guides", name) }

func guideBlocks(t *testing.T, name string) []manualtest.Block {
	t.Helper()
	page, err := os.ReadFile(guidePath(name))
	if err != nil {
		t.Fatal(err)
	}
	return manualtest.Blocks(string(page))
}

// propertiesIn reads the first block of properties.
func propertiesIn(blocks []manualtest.Block) map[string]string {
	first := slices.IndexFunc(blocks, func(b manualtest.Block) bool { return b.Language == "properties" })
	properties := map[string]string{}
	for line := range strings.Lines(blocks[first].Text) {
		key, value, _ := strings.Cut(line, "=")
		properties[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return properties
}

// debezium is a PostgreSQL server, and a worker of Kafka Connect that can read it.
type debezium struct {
	postgres *postgres.Server
	connect  *connect.Worker
}

// startDebezium takes PostgreSQL's settings from the guide to a mirror.
func startDebezium(t *testing.T) debezium {
	var settings []string
	for name, value := range propertiesIn(guideBlocks(t, mirrorGuide)) {
		settings = append(settings, name+"="+value)
	}
	return debezium{postgres.Start(t, settings...), connect.StartDebezium(t, stack.Kafka)}
}

// source is a database that Debezium reads.
type source struct {
	*pgx.Conn
	t       *testing.T
	servers debezium
	name    string
	// connectors has a function that removes each.
	connectors []func()
}

func (d debezium) newSource(t *testing.T, name string) *source {
	s := &source{t: t, servers: d, name: name}
	_, err := d.postgres.Admin.Exec(t.Context(), "CREATE DATABASE "+name)
	s.check(err)
	s.Conn = s.connect()
	return s
}

func (s *source) connect() *pgx.Conn {
	s.t.Helper()
	conn, err := s.servers.postgres.Connect(s.t.Context(), s.name)
	s.check(err)
	return conn
}

func (s *source) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *source) exec(sql string) {
	s.t.Helper()
	_, err := s.Exec(s.t.Context(), sql)
	s.check(err)
}

// capture starts a connector with a guide's settings and some more, and waits until it has sent its snapshot.
// The name is also the prefix of its topics. The table pulse is [source.catchUp]'s own.
func (s *source) capture(name string, fromGuide, more map[string]string) {
	s.t.Helper()
	s.exec("CREATE TABLE IF NOT EXISTS pulse (n int)")
	host, port, _ := net.SplitHostPort(s.servers.postgres.Addr)
	config := maps.Clone(fromGuide)
	maps.Copy(config, map[string]string{
		"name": name, "topic.prefix": name, "slot.name": name, "publication.name": name,
		"database.hostname": host, "database.port": port, "database.dbname": s.name,
		"database.user": postgres.User, "database.password": postgres.Password,
		"topic.creation.default.replication.factor": "1",
		"heartbeat.interval.ms":                     "500",
		"status.update.interval.ms":                 "100",
		"poll.interval.ms":                          "100",
	})
	maps.Copy(config, more)
	s.connectors = append(s.connectors, s.servers.connect.AddSource(s.t, config))
	s.awaitSlots("0/0")
	s.catchUp()
}

// dropConnectors also drops their slots, so that no connector can send the changes that follow.
func (s *source) dropConnectors() {
	s.t.Helper()
	for _, remove := range s.connectors {
		remove()
	}
	s.connectors = nil
	wait.For(s.t, "the connectors to leave their slots", func() error {
		_, err := s.Exec(s.t.Context(),
			"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()")
		return err
	})
}

// catchUp waits until Kafka has every change so far. A slot passes a change only once the broker has confirmed it.
func (s *source) catchUp() {
	s.t.Helper()
	var position string
	s.check(s.QueryRow(s.t.Context(), "SELECT pg_current_wal_insert_lsn()::text").Scan(&position))
	s.awaitSlots(position)
}

func (s *source) awaitSlots(past string) {
	s.t.Helper()
	wait.Within(s.t, 3*wait.Timeout, "the connectors to pass "+past, func() error {
		var slots int
		s.check(s.QueryRow(s.t.Context(), `WITH more AS (INSERT INTO pulse VALUES (1))
			SELECT count(*) FROM pg_replication_slots
			WHERE database = current_database() AND confirmed_flush_lsn > $1::text::pg_lsn`, past).Scan(&slots))
		if slots < len(s.connectors) {
			return fmt.Errorf("%d of %d have", slots, len(s.connectors))
		}
		return nil
	})
}
