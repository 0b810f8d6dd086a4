package connect

import (
	"net/http"
	"sync"
	"testing"

	"github.com/icefence/icefence/itest/internal/kafka"
)

// StartDebezium starts a worker with Debezium's connector for PostgreSQL, and waits for its REST API. It is killed when
// the test ends.
func StartDebezium(t testing.TB, broker *kafka.Cluster) *Worker {
	t.Helper()
	// A replication slot moves only after a flush.
	return start(t, broker, "debezium", nil, []string{"debezium"},
		map[string]string{"offset.flush.interval.ms": "200"}).awaitAPI()
}

// AddSource starts a source connector, and removes it at the latest when a test ends. That test may be a subtest of the
// worker's.
func (w *Worker) AddSource(t testing.TB, config map[string]string) (remove func()) {
	t.Helper()
	path := "/connectors/" + config["name"]
	_, err := w.call(http.MethodPut, path+"/config", config)
	check(t, err)
	remove = sync.OnceFunc(func() {
		_, err := w.call(http.MethodDelete, path, nil)
		check(t, err)
	})
	t.Cleanup(remove)
	return remove
}
