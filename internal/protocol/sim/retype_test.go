package sim

import (
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/maintenance"
)

// retypeByCommand runs a command that has a worker of its own, and returns the error with which the retype ends.
func (s *scene) retypeByCommand() string {
	s.t.Helper()
	s.releasedWorkers = false
	command := s.startWorker()
	s.group.leave(command)
	defer command.crash()
	change := control.TypeChange{Column: "a", To: "string", Source: control.Stated}
	id := s.askForJob(&control.JobRequest{Table: "a", Worker: command.name, Retype: &change})
	s.await("the retype's end", time.Minute, func() bool { return s.operator.jobResults[id] != nil })
	return s.operator.jobResults[id].Error
}

func TestARetypeIsRefusedIfNoWorkerCouldConvertItsLateFiles(t *testing.T) {
	s, _, _ := running(t, releasedWorkers, every(time.Hour))
	s.fill(2)
	s.run(time.Second)
	refusal := s.retypeByCommand()
	s.askForRound()
	s.catchUp()
	equal(t, "the refusal", refusal, maintenance.ErrOlderWorkers.Error())

	s.startWorker()
	s.run(20 * time.Second)
	s.fill(2)
	s.run(time.Second)
	equal(t, "with one newer worker", s.retypeByCommand(), "")
	s.askForRound()
	s.catchUp()
	s.wantRows("a", 14)
}
