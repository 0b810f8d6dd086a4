// Package rig puts the built binary and the real servers together.
//
// A [Stack] is shared by all tests of a package. Each test makes its own
// [Group] on it, with its own topic, table and processes.
package rig

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/pyiceberg"
	"github.com/icefence/icefence/itest/internal/restcatalog"
	"github.com/icefence/icefence/itest/internal/spark"
)

// BuildLimit allows for a cold build cache on a small machine.
const BuildLimit = 20 * time.Minute

// Stack is the binary, the servers and the reader.
type Stack struct {
	// KafkaOptions is read by [Stack.Main], which fills in the rest.
	KafkaOptions kafka.Options

	Binary  string
	Kafka   *kafka.Cluster
	Catalog *restcatalog.Server
	Checker *pyiceberg.Checker

	startSpark func() (*spark.Session, error)
	spark      *atomic.Pointer[spark.Session]
}

// Main is the body of a TestMain: it starts the stack, runs the tests, stops the stack, and returns the exit status.
func (s *Stack) Main(m *testing.M) int {
	flag.Parse()
	dir, err := os.MkdirTemp("", "icefence-itest-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	stop := sync.OnceFunc(func() { s.stop(dir) })
	defer stop()
	if err := s.start(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}

	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		stop()
		os.Exit(1)
	}()

	status := m.Run()
	if status != 0 {
		fmt.Print(s.Kafka.Tail(), s.Catalog.Tail())
	}
	return status
}

func (s *Stack) start(dir string) error {
	s.spark = &atomic.Pointer[spark.Session]{}
	s.startSpark = sync.OnceValues(func() (*spark.Session, error) {
		session, err := spark.Start(filepath.Join(dir, "spark"), s.Catalog.URL)
		s.spark.Store(session)
		return session, err
	})
	var parts errgroup.Group
	parts.Go(func() (err error) {
		s.Kafka, err = kafka.Start(filepath.Join(dir, "kafka"), s.KafkaOptions)
		return err
	})
	parts.Go(func() (err error) {
		s.Catalog, err = restcatalog.Start(filepath.Join(dir, "catalog"))
		return err
	})
	parts.Go(func() (err error) {
		s.Checker, err = pyiceberg.Start()
		return err
	})
	parts.Go(func() error { return s.build(dir) })
	return parts.Wait()
}

func (s *Stack) build(dir string) error {
	s.Binary = os.Getenv("ITEST_BINARY")
	if s.Binary != "" {
		return nil
	}
	s.Binary = filepath.Join(dir, "icefence")
	// The tag is that of a release, whose memory the tests measure.
	build := Go("build", "-tags", "disable_grpc_modules", "-o", s.Binary, "./cmd/icefence")
	_, err := proc.Run("go build", build, BuildLimit)
	return err
}

// Spark returns the one session of all tests. It is slow to start, so only the first call starts it.
func (s *Stack) Spark(t testing.TB) *spark.Session {
	t.Helper()
	session, err := s.startSpark()
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// Go returns a go command that runs at the top of the clone, without cgo.
func Go(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = installed.Root(), []string{"CGO_ENABLED=0"}
	return cmd
}

func (s *Stack) stop(dir string) {
	if session := s.spark.Load(); session != nil {
		session.Stop()
	}
	if s.Checker != nil {
		s.Checker.Stop()
	}
	if s.Catalog != nil {
		s.Catalog.Stop()
	}
	if s.Kafka != nil {
		s.Kafka.Stop()
	}
	if err := os.RemoveAll(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}
