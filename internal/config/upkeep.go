package config

import (
	"time"

	"github.com/icefence/icefence/internal/record/spec"
)

var upkeepKeys = []key{
	pipelineKey("upkeep.enabled", oneOf(spec.UpkeepAuto, spec.UpkeepOn, spec.UpkeepOff), spec.UpkeepAuto,
		"expire snapshots, compact and remove orphans; auto: in keyed tables, and those that icefence created",
		func(p *spec.Pipeline) *string { return &p.Upkeep.Enabled }).ofTable(),
	pipelineKey("upkeep.compact", boolean, "true", "merge small data files",
		func(p *spec.Pipeline) *bool { return &p.Upkeep.Compact }).ofTable(),
	pipelineKey("upkeep.snapshot-age", duration(time.Second, 36500*day), "5d",
		"expire older snapshots, unless the table sets its own retention",
		func(p *spec.Pipeline) *time.Duration { return &p.Upkeep.SnapshotAge }).ofTable(),
	pipelineKey("upkeep.snapshot-count", count(1, 1_000_000), "1500", "expire snapshots beyond this many",
		func(p *spec.Pipeline) *int { return &p.Upkeep.SnapshotCount }).ofTable(),
	pipelineKey("upkeep.metadata-size", size(64<<10, 1<<40).orAuto(), "auto",
		"expire snapshots to keep the metadata under this size; auto: 8MiB, or what suits the catalog and the count",
		func(p *spec.Pipeline) *int64 { return &p.Upkeep.MetadataBytes }).ofTable(),
	pipelineKey("upkeep.grace-period", duration(0, 36500*day), "6h",
		"keep an expired snapshot's files this long, for running queries",
		func(p *spec.Pipeline) *time.Duration { return &p.Upkeep.GracePeriod }).ofTable(),
	pipelineKey("upkeep.orphan-age", duration(time.Second, 36500*day), "3d",
		"delete this group's files that no snapshot names, once they are this old",
		func(p *spec.Pipeline) *time.Duration { return &p.Upkeep.OrphanAge }).ofTable(),
}
