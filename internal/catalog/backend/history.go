package backend

import (
	"bytes"
	"container/list"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// Parsing a table's snapshots is most of what a load costs. This file skips the parsing when the snapshots are cached
// or not needed.

// maxRecentBytes bounds the metadata that is remembered, by the size of its JSON.
const maxRecentBytes = 32 << 20

// recent caches the metadata that this process last committed to each table.
// A metadata file is immutable, so its location is the key.
type recent struct {
	mu sync.Mutex
	// versions is oldest first. byLocation and byTable point into it, and bytes is its total.
	versions   list.List
	byLocation map[string]*list.Element
	byTable    map[uuid.UUID]*list.Element
	bytes      int64
}

// at returns the zero Table if the location is not cached.
func (r *recent) at(location string) Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cached := r.byLocation[location]; cached != nil && location != "" {
		found, _ := cached.Value.(Table)
		return found
	}
	return Table{}
}

// remember keeps the result of a commit, unless the process has no use for the history, as a worker has none.
func (r *recent) remember(base, next Table) {
	if base.Location == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byTable == nil {
		r.byLocation, r.byTable = map[string]*list.Element{}, map[uuid.UUID]*list.Element{}
	}
	if former := r.byTable[next.Metadata.TableUUID()]; former != nil {
		r.forget(former)
	}
	added := r.versions.PushBack(next)
	r.byLocation[next.Location], r.byTable[next.Metadata.TableUUID()], r.bytes = added, added, r.bytes+next.Bytes
	for r.bytes > maxRecentBytes {
		r.forget(r.versions.Front())
	}
}

func (r *recent) forget(cached *list.Element) {
	gone, _ := r.versions.Remove(cached).(Table)
	delete(r.byLocation, gone.Location)
	delete(r.byTable, gone.Metadata.TableUUID())
	r.bytes -= gone.Bytes
}

var (
	logMembers     = []string{"snapshot-log", "metadata-log", "statistics", "partition-statistics"}
	historyMembers = append([]string{"snapshots", "current-snapshot-id", "refs"}, logMembers...)

	// lenient accepts what iceberg-go's parser does.
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

// withoutHistory returns the JSON of the same table with no snapshot.
func withoutHistory(metadata []byte) ([]byte, error) {
	return editMembers(metadata, func(name string, value []byte) ([]byte, error) {
		if slices.Contains(historyMembers, name) {
			return nil, nil
		}
		return value, nil
	})
}

// extent says which snapshots a load must return: all, or those of the refs and one more.
type extent struct {
	all  bool
	also int64
}

var wholeHistory = extent{all: true}

// trim returns the JSON of the same table, without most of the snapshots that are not wanted.
func (e extent) trim(metadata []byte) ([]byte, error) {
	if e.all {
		return metadata, nil
	}
	var named struct {
		Current int64 `json:"current-snapshot-id"`
		Refs    map[string]struct {
			ID int64 `json:"snapshot-id"`
		} `json:"refs"`
		Snapshots []jsontext.Value `json:"snapshots"`
	}
	if err := json.Unmarshal(metadata, &named, lenient); err != nil {
		return nil, err
	}
	ids := []int64{e.also, named.Current}
	for _, ref := range named.Refs {
		ids = append(ids, ref.ID)
	}
	var wanted [][]byte
	for _, id := range ids {
		if id != 0 {
			wanted = append(wanted, strconv.AppendInt(nil, id, 10))
		}
	}
	// Looking for an id's digits parses nothing. It also keeps that snapshot's children, which does no harm.
	kept := slices.DeleteFunc(named.Snapshots, func(snapshot jsontext.Value) bool {
		return !slices.ContainsFunc(wanted, func(id []byte) bool { return bytes.Contains(snapshot, id) })
	})
	return editMembers(metadata, func(name string, value []byte) ([]byte, error) {
		switch {
		case name == "snapshots":
			return json.Marshal(kept, lenient)
		case slices.Contains(logMembers, name):
			return nil, nil
		}
		return value, nil
	})
}

// editMembers copies a JSON object, and replaces each member's value by what edit returns. It leaves a member out if
// edit returns nil.
func editMembers(object []byte, edit func(name string, value []byte) ([]byte, error)) ([]byte, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	if token, err := in.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.Join(errors.New("it is not a JSON object"), err)
	}
	out := []byte{'{'}
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := in.ReadValue()
		if err == nil {
			value, err = edit(name, value)
		}
		if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		if out, err = appendMember(out, name, value); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

// appendMember adds to a JSON object that is still open.
func appendMember(object []byte, name string, value []byte) ([]byte, error) {
	if len(object) > 1 {
		object = append(object, ',')
	}
	object, err := jsontext.AppendQuote(object, name)
	return append(append(object, ':'), value...), err
}
