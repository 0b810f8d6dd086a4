// Package keyindex remembers, on local disk, where a keyed table's files have each key.
// It holds only facts about files, which never change, and says nothing of which rows are live.
//
// An index is a cache. Nothing in it is synced, everything has a checksum, and whatever is missing or damaged is
// reported as [ErrDamaged], so that the caller discards the index and reads the files again.
package keyindex

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
)

// ErrDamaged says that an index must be discarded.
var ErrDamaged = errors.New("the index is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Index is the index of one table. It has one user at a time, besides the merges that its [Store] runs.
type Index struct {
	dir *directory

	// mu guards the fields below, and the stored state.
	mu           sync.Mutex
	state        state
	topicNumbers map[string]int
	// lookups counts the keys that the latest [Lookup] was asked for.
	lookups int64
}

func newIndex(dir *directory, s state) *Index {
	x := &Index{dir: dir, state: s, topicNumbers: map[string]int{}}
	for number, topic := range s.Topics {
		x.topicNumbers[topic] = number
	}
	return x
}

// Number returns the number in a file's entries, or false if the index lacks the file. The caller chooses ids, and must
// never give two files the same.
func (x *Index) Number(id string) (uint32, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	number, known := x.state.Files[id]
	return number, known
}

// Keep forgets every file but the wanted ones. Merges drop the entries of forgotten files.
func (x *Index) Keep(wanted func(id string) bool) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.state.Files, func(id string, _ uint32) bool { return !wanted(id) })
	var useless []*run
	idle, _ := x.idleRuns()
	for _, r := range idle {
		if r.known == 0 {
			useless = append(useless, r.run)
		}
	}
	if useless == nil {
		return nil
	}
	return x.drop(useless)
}

func (x *Index) newNumber() uint32 {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.state.LastFile++
	return x.state.LastFile
}

func (x *Index) topicNumber(topic string) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	number, known := x.topicNumbers[topic]
	if !known {
		number = len(x.state.Topics)
		x.topicNumbers[topic], x.state.Topics = number, append(x.state.Topics, topic)
	}
	return number
}

func (x *Index) topics() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.state.Topics
}

// add takes runs together with the files whose entries they complete.
func (x *Index) add(runs []*run, files map[string]uint32) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.state.Runs = append(x.state.Runs, runs...)
	maps.Copy(x.state.Files, files)
	return x.state.save(x.dir)
}

// drop takes runs out of the index. It removes them even if the state cannot be saved, since the disk may be full. The
// caller holds mu.
func (x *Index) drop(runs []*run) error {
	x.state.Runs = slices.DeleteFunc(x.state.Runs, func(r *run) bool { return slices.Contains(runs, r) })
	defer x.remove(runs)
	return x.state.save(x.dir)
}

func (x *Index) remove(runs []*run) {
	for _, r := range runs {
		_ = x.dir.Remove(r.name()) // The next load removes what is left.
	}
}

// writeRun makes a run of what fill adds. entries counts that by file.
func (x *Index) writeRun(entries map[uint32]int64, fill func(*runWriter) error) (*run, error) {
	r := &run{ID: rand.Uint64(), Entries: entries}
	file, err := x.dir.OpenFile(r.name(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, x.dir.explain(err)
	}
	w := &runWriter{run: r, out: file}
	if err = fill(w); err == nil {
		err = w.finish()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		x.remove([]*run{r})
		return nil, x.dir.explain(err)
	}
	return r, nil
}
