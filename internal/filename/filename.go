// Package filename names the files that a group writes for a table. A name shows the file's owner and when it was
// created, and orphan removal relies on nothing else. The form is stored, and must not change.
package filename

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const maxGroupLen = 100

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	anyPrefix    = regexp.MustCompile(`^icefence-[A-Za-z0-9_-]*-[0-9a-f]{16}-`)
	afterPrefix  = regexp.MustCompile(`^(\d{1,18})-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}` +
		`(?:\.parquet|\.puffin|\.files\.json|-(?:m|snap-)\d+\.avro)$`)
)

// Owner is one group in one table.
type Owner struct{ prefix string }

// OwnerOf hashes the group and the table, since tables may share a folder and not every group fits in a file name.
// A name starts with a letter, because Hadoop's readers hide those that start with a dot or an underscore.
func OwnerOf(group, tableUUID string) Owner {
	sum := sha256.Sum256([]byte(strings.ToLower(tableUUID) + "/" + group))
	shown := unsafeInName.ReplaceAllString(group, "_")
	return Owner{fmt.Sprintf("icefence-%s-%x-", shown[:min(len(shown), maxGroupLen)], sum[:8])}
}

// Prefix starts each of the owner's names.
func (o Owner) Prefix() string { return o.prefix }

// New returns a unique name. The caller adds ".parquet", ".puffin", ".files.json", "-m<number>.avro" or
// "-snap-<id>.avro".
func (o Owner) New(createdMs int64) string {
	return fmt.Sprintf("%s%d-%s", o.prefix, createdMs, uuid.New())
}

// CreatedMs reads the time in a location's name. It returns false unless the name is one of the owner's.
func (o Owner) CreatedMs(location string) (int64, bool) {
	rest, ours := strings.CutPrefix(Base(location), o.prefix)
	if !ours {
		return 0, false
	}
	match := afterPrefix.FindStringSubmatch(rest)
	if match == nil {
		return 0, false
	}
	createdMs, err := strconv.ParseInt(match[1], 10, 64)
	return createdMs, err == nil
}

// OfAnyOwner reports whether some group wrote the file, for some table.
func OfAnyOwner(location string) bool {
	prefix := anyPrefix.FindString(Base(location))
	_, ours := Owner{prefix}.CreatedMs(location)
	return ours && prefix != ""
}

// Base is a location's last part. It is the same however an engine spells the folder: s3:// or s3a://,
// file:/ or file:///.
func Base(location string) string { return location[strings.LastIndexByte(location, '/')+1:] }
