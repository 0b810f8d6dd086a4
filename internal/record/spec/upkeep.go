package spec

import "time"

// Upkeep says how a table is kept small and fast.
type Upkeep struct {
	// Enabled is one of the constants below.
	Enabled string
	Compact bool
	// A snapshot expires once it is older than SnapshotAge, or not among the newest SnapshotCount.
	SnapshotAge   time.Duration
	SnapshotCount int
	// MetadataBytes is upkeep.metadata-size, or 0 for auto. Older snapshots expire to keep the metadata under it.
	MetadataBytes int64 `json:",omitempty"`
	// GracePeriod is how long an expired snapshot keeps its files. omitempty keeps it out of the hash.
	GracePeriod time.Duration `json:",omitempty"`
	OrphanAge   time.Duration
	// WidenBytes is columns.widen-limit. It is here because only the coordinator uses it, and it is not hashed.
	WidenBytes int64 `json:"-"`
	// Keyed is derived by [Deployment.UpkeepOf], and is not hashed.
	Keyed bool `json:"-"`
}

// The values of [Upkeep.Enabled]. Auto is on for the tables that icefence created, and for keyed tables, in which
// another engine's rewrites would lose their races.
const (
	UpkeepAuto = "auto"
	UpkeepOn   = "true"
	UpkeepOff  = "false"
)

// UpkeepOf returns a table's upkeep, which its dead letters and deletes share. It is off if no pipeline writes the
// table.
func (d *Deployment) UpkeepOf(table string) Upkeep {
	if p, ok := d.writerOf(d.MainTable(table)); ok {
		p.Upkeep.Keyed = d.IsKeyed(table)
		return p.Upkeep
	}
	for _, p := range d.Pipelines {
		if p.DeadLetters.Unrouted == table {
			return p.Upkeep
		}
	}
	return Upkeep{Enabled: UpkeepOff}
}
