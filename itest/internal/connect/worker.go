package connect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/loopback"
	"github.com/icefence/icefence/itest/internal/proc"
)

// Worker is a standalone worker. It forgets its connectors when it ends.
type Worker struct {
	*proc.Process
	// File holds its properties.
	File string
	// Addr is that of its REST API.
	Addr string

	t      testing.TB
	broker *kafka.Cluster
}

// StartWorker starts a worker with the sink and its transforms, and waits for its REST API. It is
// killed when the test ends.
func StartWorker(t testing.TB, broker *kafka.Cluster, properties map[string]string) *Worker {
	t.Helper()
	return start(t, broker, "connect", nil, []string{"connect-sink", "connect-transforms"}, properties).awaitAPI()
}

func (w *Worker) awaitAPI() *Worker {
	w.t.Helper()
	check(w.t, w.AwaitReady(func() error { _, err := w.call(http.MethodGet, "/connectors", nil); return err }))
	return w
}

func start(
	t testing.TB, broker *kafka.Cluster, name string, jvm installed.JVM,
	plugins []string, overrides map[string]string, connectorFiles ...string,
) *Worker {
	t.Helper()
	runtime, err := installed.Part("connect")
	check(t, err)
	var folders []string
	for _, plugin := range plugins {
		folder, err := installed.Part(plugin)
		check(t, err)
		folders = append(folders, folder)
	}
	dir := t.TempDir()
	w := &Worker{File: filepath.Join(dir, "worker.properties"), t: t, broker: broker, Addr: loopback.Addr()}
	properties := map[string]string{
		"bootstrap.servers":              broker.Addr,
		"listeners":                      "http://" + w.Addr,
		"plugin.path":                    strings.Join(folders, ","),
		"plugin.discovery":               "service_load", // a scan of Hadoop's jars takes many seconds
		"key.converter":                  "org.apache.kafka.connect.converters.ByteArrayConverter",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schemas.enable": "false",
		"offset.storage.file.filename":   filepath.Join(dir, "offsets"),
		// A task with no records looks at its control topic only this often.
		"offset.flush.interval.ms": "1000",
	}
	maps.Copy(properties, overrides)
	check(t, save(w.File, properties))
	if jvm == nil {
		jvm = installed.SmallJVM("768m")
	}
	args := append([]string{
		"-Dlog4j2.level=WARN", "-Djava.io.tmpdir=" + dir, "org.apache.kafka.connect.cli.ConnectStandalone", w.File,
	}, connectorFiles...)
	w.Process, err = proc.Start(name, jvm.Command(installed.Classpath(runtime), args...))
	check(t, err)
	t.Cleanup(func() {
		w.Kill()
		if t.Failed() {
			t.Log(w.Tail())
		}
	})
	return w
}

// Add starts a connector.
func (w *Worker) Add(sink Sink) {
	w.t.Helper()
	w.must(http.MethodPut, "/connectors/"+sink.Name+"/config", sink.prepare(w.t, w.broker))
}

// Stop asks a connector to stop cleanly, and does not wait for it.
func (w *Worker) Stop(sink Sink) {
	w.t.Helper()
	w.must(http.MethodPut, "/connectors/"+sink.Name+"/stop", nil)
}

// Describe returns the REST API's JSON for a connector.
func (w *Worker) Describe(sink Sink) []byte {
	w.t.Helper()
	return w.must(http.MethodGet, "/connectors/"+sink.Name, nil)
}

func (w *Worker) must(method, path string, body map[string]string) []byte {
	w.t.Helper()
	answer, err := w.call(method, path, body)
	check(w.t, err)
	return answer
}

func (w *Worker) call(method, path string, body map[string]string) ([]byte, error) {
	var sent bytes.Buffer
	if body != nil {
		check(w.t, json.NewEncoder(&sent).Encode(body))
	}
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.Addr+path, &sent)
	check(w.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.1000s", method, path, response.Status, answer)
	}
	return answer, err
}
