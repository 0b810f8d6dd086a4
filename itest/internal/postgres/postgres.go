// Package postgres runs a PostgreSQL server.
package postgres

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/loopback"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/wait"
)

// The server's one user.
const (
	User     = "icefence"
	Password = "testpassword"
)

const nobody = 65534

// Server starts with one database, called postgres. Its synchronous_commit is off.
type Server struct {
	Addr  string
	Admin *pgx.Conn
}

// Start serves until the test ends. Each setting is a name=value.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	part, err := installed.Part("postgres")
	check(err)
	bin, err := filepath.EvalSymlinks(filepath.Join(part, "bin"))
	check(err)
	// PostgreSQL refuses to run as root, and another user could not enter the test's own folder.
	dir, err := os.MkdirTemp("", "icefence-postgres-") //nolint:usetesting // See above.
	check(err)
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	check(os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644))
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, program), append([]string{"-D", "data"}, args...)...)
		cmd.Dir = dir
		if os.Getuid() == 0 {
			check(os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	_, err = proc.Run("initdb", command("initdb", "--no-sync", "--no-locale", "-E",
		"UTF8", "-U", User, "-A", "scram-sha-256", "--pwfile", "password"), wait.Timeout)
	check(err)

	s := &Server{Addr: loopback.Addr()}
	host, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-h", host, "-p", port, "-k", "", "-c", "synchronous_commit=off"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	server, err := proc.Start("postgres", command("postgres", args...))
	check(err)
	t.Cleanup(func() {
		server.Signal(syscall.SIGQUIT)
		_ = server.Wait(wait.Timeout)
	})
	check(server.AwaitReady(func() (err error) {
		s.Admin, err = s.Connect(t.Context(), "postgres")
		return err
	}))
	return s
}

// Connect opens another connection.
func (s *Server) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, fmt.Sprintf("postgres://%s:%s@%s/%s", User, Password, s.Addr, database))
}
