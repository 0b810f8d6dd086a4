package backend

import (
	"bytes"
	"container/list"
	"errors"
	"slices"
	"sync"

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

type version struct {
	Table
	bytes int64
}

// at returns the zero Table if the location is not cached.
func (r *recent) at(location string) Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cached := r.byLocation[location]; cached != nil && location != "" {
		found, _ := cached.Value.(version)
		return found.Table
	}
	return Table{}
}

func (r *recent) remember(next version) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byTable == nil {
		r.byLocation, r.byTable = map[string]*list.Element{}, map[uuid.UUID]*list.Element{}
	}
	if former := r.byTable[next.Metadata.TableUUID()]; former != nil {
		r.forget(former)
	}
	added := r.versions.PushBack(next)
	r.byLocation[next.Location], r.byTable[next.Metadata.TableUUID()], r.bytes = added, added, r.bytes+next.bytes
	for r.bytes > maxRecentBytes {
		r.forget(r.versions.Front())
	}
}

func (r *recent) forget(cached *list.Element) {
	gone, _ := r.versions.Remove(cached).(version)
	delete(r.byLocation, gone.Location)
	delete(r.byTable, gone.Metadata.TableUUID())
	r.bytes -= gone.bytes
}

var historyMembers = []string{
	"snapshots", "snapshot-log", "current-snapshot-id", "refs", "statistics", "partition-statistics", "metadata-log",
}

// withoutHistory returns the JSON of the same table with no snapshot.
func withoutHistory(metadata []byte) ([]byte, error) {
	return editMembers(metadata, func(name string, value []byte) ([]byte, error) {
		if slices.Contains(historyMembers, name) {
			return nil, nil
		}
		return value, nil
	})
}

// editMembers copies a JSON object, and replaces each member's value by what edit returns. It leaves a member out if
// edit returns nil.
func editMembers(object []byte, edit func(name string, value []byte) ([]byte, error)) ([]byte, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true))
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
