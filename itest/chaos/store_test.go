//go:build chaos && linux

package chaos

import (
	"errors"
	"slices"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/cloud"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

const bucket = "s3://" + cloud.Bucket

// writeUnder moves the table's data path while records flow. It stays there, so the other faults meet both stores.
func (c *cluster) writeUnder(folder string) {
	c.t.Helper()
	if c.dataPath == folder {
		return
	}
	since := c.Control.Now()
	c.dataPath = folder
	wait.For(c.t, "the property to win against the leader's commits", func() error {
		return stack.Catalog.SetProperty(c.Table.Name, "write.data.path", folder+"/data")
	})
	moved := map[string]bool{}
	rig.Await(c.Control, since, "every worker to write under "+folder, func(r *control.Report) bool {
		if slices.ContainsFunc(r.Tables, func(t control.TableFiles) bool {
			return len(t.Files) > 0 && strings.HasPrefix(t.Files[0].Path, folder)
		}) {
			moved[r.Worker] = true
		}
		return len(moved) == replicas
	})
}

// breakUploads goes on until a worker has run out of attempts.
func breakUploads(failure fault.Failure) func(*cluster) {
	return func(c *cluster) {
		c.writeUnder(bucket)
		failed := watchLogs(c.Workers, "upload "+bucket)
		c.store.Break(failure)
		defer c.store.Heal()
		wait.For(c.t, "an upload to fail", failed)
	}
}

func (c *cluster) killMidUpload() {
	c.writeUnder(bucket)
	before := c.store.Hits.Load()
	c.store.Break(fault.Stall)
	wait.For(c.t, "each worker to be halfway through an upload", func() error {
		if c.store.Hits.Load() < before+replicas {
			return errors.New("not all are")
		}
		return nil
	})
	for _, m := range c.Workers {
		m.Kill()
	}
	c.store.Heal()
	c.Launch(c.Workers...)
}
