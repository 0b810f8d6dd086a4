package progress

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/gzip"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Every commit rewrites every summary, and every query reads them all. So the entries that grow with the number of
// partitions are detached when they are large: they go to the header of the snapshot's manifest list.

const (
	// maxAttachedBytes is reached at about 16 partitions.
	maxAttachedBytes = 2 << 10

	// The header has the detached entries in numbered parts, since iceberg-go reads no value above 1 MiB.
	keyPart   = "icefence.summary."
	partBytes = 512 << 10
	// maxDetachedBytes bounds what a damaged header may expand to.
	maxDetachedBytes = 256 << 20
)

var detachable = []string{keyState, keyRanges, keyRouting, keyMoves}

// Detached returns the commit's entries in a snapshot summary, and those in the header of the manifest list. A small
// commit has only the former.
func (c Commit) Detached() (summary, header map[string]string) {
	summary = c.Summary()
	entries, size := map[string]string{}, 0
	for _, key := range detachable {
		if value, found := summary[key]; found {
			entries[key], size = value, size+len(value)
		}
	}
	if size <= maxAttachedBytes {
		return summary, nil
	}
	maps.DeleteFunc(summary, func(key, _ string) bool { return slices.Contains(detachable, key) })
	brief := c.State
	brief.Topics, brief.Widenings, brief.EndedJob = nil, nil, nil
	summary[keyState], summary[keyRequires] = brief.Encode(), MustMarshal([]string{control.FeatureDetached})
	return summary, pack(entries)
}

// IsDetached reports whether a snapshot, which may be nil, is ours and has entries in its manifest list.
func IsDetached(s *table.Snapshot) bool {
	var requires []string
	return s != nil && s.Summary != nil &&
		json.Unmarshal([]byte(s.Summary.Properties[keyRequires]), &requires) == nil &&
		slices.Contains(requires, control.FeatureDetached)
}

// ErrEntriesLost says that a snapshot's detached entries are gone for good, or damaged. Its summary can still be read.
var ErrEntriesLost = errors.New("the commit's offsets are lost")

// CommitOf reads one of our snapshots whole. An error wraps [ledger.ErrUnreadable], unless the storage has failed.
// With [ErrEntriesLost], the commit is that of [BriefCommitOf].
func CommitOf(files iceio.IO, s *table.Snapshot) (Commit, error) {
	brief, err := BriefCommitOf(s)
	if err != nil || !IsDetached(s) {
		return brief, err
	}
	list, err := readFile(files, s.ManifestList)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Commit{}, fmt.Errorf("read the manifest list of snapshot %d: %w", s.SnapshotID, err)
	}
	var header map[string][]byte
	if err == nil {
		header, err = snapshot.Header(list)
	}
	var commit Commit
	if err == nil {
		commit, err = parseDetached(s.Summary.Properties, header)
	}
	if err != nil {
		return brief, fmt.Errorf("%w: %w: the manifest list of snapshot %d: %w",
			ledger.ErrUnreadable, ErrEntriesLost, s.SnapshotID, err)
	}
	return commit, nil
}

func readFile(files iceio.IO, location string) ([]byte, error) {
	file, err := files.Open(location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

func parseDetached(summary map[string]string, header map[string][]byte) (Commit, error) {
	entries, err := unpack(header)
	if err != nil {
		return Commit{}, err
	}
	whole := maps.Clone(summary)
	for _, key := range detachable {
		delete(whole, key)
		if value, found := entries[key]; found {
			whole[key] = value
		}
	}
	return parseSummary(whole, false)
}

// pack gives text, since PyIceberg reads a header's values as UTF-8.
func pack(entries map[string]string) map[string]string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = io.WriteString(zipper, MustMarshal(entries))
	_ = zipper.Close()
	header := map[string]string{}
	for part := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), partBytes) {
		header[keyPart+strconv.Itoa(len(header))] = string(part)
	}
	return header
}

func unpack(header map[string][]byte) (entries map[string]string, _ error) {
	var packed []byte
	for i := 0; len(header[keyPart+strconv.Itoa(i)]) > 0; i++ {
		packed = append(packed, header[keyPart+strconv.Itoa(i)]...)
	}
	if len(packed) == 0 {
		return nil, errors.New("its header lacks them, as it would if a tool had rewritten it")
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(unzipped, maxDetachedBytes))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &entries)
	return entries, err
}
