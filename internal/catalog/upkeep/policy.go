package upkeep

import (
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

const (
	// maxTargetBytes bounds a rewrite whatever size of file the table asks for.
	maxTargetBytes = 1 << 30

	// Each purge lists the table's expiry records, so purges are spaced by the grace period.
	purgesPerGrace   = 12
	minPurgeInterval = 5 * time.Second
	maxPurgeInterval = time.Hour
)

// Policy is what the settings and one version of a table allow.
type Policy struct {
	ledger.Upkeep
	settings spec.Upkeep
	// collects is set if snapshots may expire and files may be deleted.
	collects    bool
	targetBytes int64
	// budget is the size that the metadata should stay under.
	budget int64
	// limits says why upkeep, or a part of it, is off.
	limits []string
}

func policyOf(settings spec.Upkeep, meta table.Metadata) Policy {
	properties := meta.Properties()
	p := Policy{Upkeep: ledger.Upkeep{WidenBytes: settings.WidenBytes}}
	p.targetBytes = properties.GetInt64(table.WriteTargetFileSizeBytesKey, 0)
	if p.targetBytes <= 0 {
		p.targetBytes = table.WriteTargetFileSizeBytesDefault
	}
	p.targetBytes = min(p.targetBytes, maxTargetBytes)
	switch auto := settings.Enabled == spec.UpkeepAuto; {
	case auto && properties[tablefmt.CreatedByProperty] == "" && !settings.Keyed:
		p.limits = []string{"icefence did not create the table; set upkeep.enabled to true"}
	case auto && isManaged(meta.Location()):
		p.limits = []string{"the catalog looks after this table itself; if it does not, set upkeep.enabled to true"}
	case !auto && settings.Enabled != spec.UpkeepOn:
		p.limits = []string{"upkeep.enabled is false, or no pipeline writes the table"}
	}
	if len(p.limits) > 0 {
		return p
	}
	p.Enabled, p.settings = true, settings
	p.Compact = settings.Compact
	if !p.Compact {
		p.limits = append(p.limits, "no files are merged, since upkeep.compact is false")
	}
	// As in Java, any value but "true" is false.
	p.collects = strings.EqualFold(properties.Get(table.GCEnabledKey, "true"), "true")
	if p.collects {
		p.OrphanAge = settings.OrphanAge
		p.PurgeInterval = min(max(settings.GracePeriod/purgesPerGrace, minPurgeInterval), maxPurgeInterval)
	} else {
		p.limits = append(p.limits, "nothing is expired or deleted, since the table's gc.enabled is not true")
	}
	return p
}

// isManaged recognises the locations of S3 Tables and of Unity's managed tables.
func isManaged(location string) bool {
	_, rest, _ := strings.Cut(location, "://")
	bucket, _, _ := strings.Cut(rest, "/")
	return strings.HasSuffix(bucket, "--table-s3") || strings.Contains(rest, "/__unitystorage/")
}
