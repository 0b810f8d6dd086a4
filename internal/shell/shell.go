// Package shell holds what the coordinator's and the worker's shells have in common.
package shell

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/status"
)

// TickInterval is how often a state machine is told the time.
const TickInterval = 50 * time.Millisecond

// StatusPause returns the time until the next status, after one that listed that many topics and tables. Describing
// thousands of them thus takes a bounded share of a process's time.
func StatusPause(least time.Duration, listed int) time.Duration {
	return min(max(least, time.Duration(listed)*time.Millisecond/2), status.Silence)
}

// ProcessName returns a name that leads an operator to this process, and that no other start of it shares.
func ProcessName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

var levels = map[status.Level]zerolog.Level{
	status.Debug: zerolog.DebugLevel,
	status.Info:  zerolog.InfoLevel,
	status.Warn:  zerolog.WarnLevel,
	status.Error: zerolog.ErrorLevel,
}

// Log writes a state machine's note to the log.
func Log(log zerolog.Logger, note status.Note) {
	log.WithLevel(levels[note.Level]).Fields(note.Fields).Msg(note.Message)
}
