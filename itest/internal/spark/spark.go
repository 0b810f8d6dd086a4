// Package spark runs SQL in Apache Spark, through itest/servers/spark/Query.java.
package spark

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/wait"
)

const answerLimit = 10 * time.Minute

// Session runs one statement at a time, for any number of tests.
type Session struct {
	mu         sync.Mutex
	process    *proc.Process
	statements io.Writer
	answers    *os.File
	decoder    *json.Decoder
}

// Answer is the result of a statement.
type Answer struct {
	// Rows are sorted as text, and have " | " between their values.
	Rows []string
	// Read and Skipped count data files.
	Read, Skipped int
	Error         string
}

// Start does not wait for the session. Its default catalog is the REST catalog at a URL, and it keeps its files in dir.
func Start(dir, catalogURL string) (*Session, error) {
	jars, err := installed.Part("spark")
	if err := errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return nil, err
	}
	args := []string{"-Dstdout.encoding=UTF-8", "-Dfile.encoding=UTF-8", "-Djava.io.tmpdir=" + dir}
	for _, opened := range []string{"java.lang", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		args = append(args, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	cmd := installed.Java(jars, "1g", append(args, "Query", catalogURL)...)
	cmd.Dir, cmd.Env = dir, []string{"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost"}
	answers, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	s := &Session{answers: answers, decoder: json.NewDecoder(answers)}
	cmd.Stdout = childEnd
	s.statements, err = cmd.StdinPipe()
	if err == nil {
		s.process, err = proc.Start("spark", cmd)
	}
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	return s, nil
}

// Stop ends the session.
func (s *Session) Stop() {
	s.process.Kill()
	s.answers.Close()
}

// Try calls meanwhile as the statement runs, and leaves it to the caller whether the statement may fail. meanwhile can
// ask whether the statement has ended.
func (s *Session) Try(t testing.TB, sql string, meanwhile func(ended func() bool)) (answer Answer) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	err := json.NewEncoder(s.statements).Encode(sql)
	err = errors.Join(err, s.answers.SetReadDeadline(time.Now().Add(answerLimit)))
	var got Answer
	read := make(chan error, 1)
	go func() { read <- s.decoder.Decode(&got) }()
	// The answer is awaited even if meanwhile ends the test, or the next test would take it for its own.
	defer func() {
		t.Helper()
		err = errors.Join(err, <-read)
		if err != nil {
			t.Fatalf("%s: %v\n%s", sql, err, s.process.Tail())
		}
		answer = got
	}()
	meanwhile(func() bool { return len(read) > 0 })
	return answer
}

// Ask runs a statement that must succeed.
func (s *Session) Ask(t testing.TB, sql string) Answer {
	t.Helper()
	answer := s.Try(t, sql, func(func() bool) {})
	if answer.Error != "" {
		t.Fatalf("%s: %.2000s", sql, answer.Error)
	}
	return answer
}

// Commit repeats a statement that Spark gave up for another writer's commit, as a user would. It calls race as the
// first attempt runs.
func (s *Session) Commit(t testing.TB, sql string, race func()) (answer Answer) {
	t.Helper()
	race = sync.OnceFunc(race)
	wait.Within(t, 4*wait.Timeout, sql, func() error {
		answer = s.Try(t, sql, func(func() bool) { race() })
		switch {
		case answer.Error == "":
			return nil
		case !answer.IsConflict():
			t.Fatalf("%s: %.2000s", sql, answer.Error)
		}
		t.Logf("Spark tries again after %.300s", answer.Error)
		return fmt.Errorf("%.2000s", answer.Error)
	})
	return answer
}

// AddCatalog gives the REST catalog at a URL a name.
func (s *Session) AddCatalog(t testing.TB, name, url string) {
	t.Helper()
	for key, value := range map[string]string{
		"": "org.apache.iceberg.spark.SparkCatalog", ".type": "rest", ".uri": url, ".cache-enabled": "false",
		".io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
	} {
		s.Ask(t, fmt.Sprintf("SET `spark.sql.catalog.%s%s`=`%s`", name, key, value))
	}
}

// IsConflict reports whether Spark gave a statement up because another writer had committed.
func (a Answer) IsConflict() bool {
	return strings.Contains(a.Error, "ValidationException") || strings.Contains(a.Error, "CommitFailedException")
}
