package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

const version = 1

// MaxEventBytes is the most that an event may take, with the overhead of its Kafka batch. It leaves room for a report
// on many thousands of partitions. Long lists of files are in no event.
const MaxEventBytes = 8 << 20

// ErrUnknownType is returned by [Decode] for a well-formed event of a type that this release does not have.
var ErrUnknownType = errors.New("unknown event type")

var eventTypes = indexByType(
	&Commit{}, &Elected{}, &Resigned{}, &Heartbeat{}, &RoundStarted{}, &Committing{}, &Committed{}, &Dropped{},
	&KnownTables{}, &Announce{}, &Resume{}, &Report{}, &FileList{}, &MoveRequest{}, &Moving{}, &MoveResult{},
	&Pause{}, &Unpause{}, &Fenced{}, &StatusRequest{}, &StatusReport{},
	&Rewrite{}, &Rewritten{}, &UpkeepRequest{}, &UpkeepResult{}, &Resolve{}, &Resolved{},
	&JobRequest{}, &JobStatus{}, &KnownChanges{}, &Unchanged{}, &ReportAll{},
)

func indexByType(events ...Event) map[string]reflect.Type {
	index := make(map[string]reflect.Type, len(events))
	for _, event := range events {
		index[event.eventType()] = reflect.TypeOf(event).Elem()
	}
	return index
}

// Encode sets the event's type and version, and returns it as one line of JSON.
func Encode(event Event) []byte {
	head := event.Head()
	head.Type, head.Version = event.eventType(), version
	data, err := json.Marshal(event)
	if err != nil {
		panic(fmt.Sprintf("control: a %s event holds only plain data, yet: %v", head.Type, err))
	}
	return data
}

// Decode parses one event. The caller must not act on it if [Header.Unmet] returns anything.
func Decode(data []byte) (Event, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head Header
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("not a control event: %w", err)
	}
	eventType, known := eventTypes[head.Type]
	if !known {
		return nil, fmt.Errorf("%w %.40q", ErrUnknownType, head.Type)
	}
	event, _ := reflect.New(eventType).Interface().(Event)
	// An event that needs a newer reader may have any shape, and must still be recognised.
	if err := json.Unmarshal(data, event); err != nil && len(head.Unmet()) == 0 {
		return nil, fmt.Errorf("malformed %s event: %w", head.Type, err)
	}
	if resume, ok := event.(*Resume); ok && resume.Coordinator == "" {
		return nil, errors.New(`only a coordinator sends a resume event; to end a pause, send {"type":"unpause"}`)
	}
	return event, nil
}

// Unmet returns the entries of Requires that this release does not know.
func (h *Header) Unmet() (unmet []string) {
	for _, feature := range h.Requires {
		if !slices.Contains(Features(), feature) {
			unmet = append(unmet, feature)
		}
	}
	return unmet
}
