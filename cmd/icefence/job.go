package main

import (
	"time"

	"github.com/icefence/icefence/control"
)

// jobLogInterval spaces the log lines that stand in for a progress line.
const jobLogInterval = 10 * time.Second

// jobProgress shows a job's progress on a terminal, and logs it elsewhere. It logs each new problem.
func (a *app) jobProgress(label string) (update func(control.JobProgress), done func()) {
	line, loggedAt, problem := a.progress(label), time.Now(), ""
	return func(now control.JobProgress) {
		line.Update(now.BytesDone, now.BytesDone+now.BytesLeft)
		if now.Problem != "" && now.Problem != problem {
			a.log.Warn().Str("error", now.Problem).Msg("the job is held up; still waiting")
		}
		problem = now.Problem
		if (a.json || !a.stderr.IsTerminal()) && time.Since(loggedAt) >= jobLogInterval {
			loggedAt = time.Now()
			a.log.Info().Int64("bytes_done", now.BytesDone).Int64("bytes_left", now.BytesLeft).Msg("the job goes on")
		}
	}, line.Close
}
