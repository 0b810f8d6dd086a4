package keyindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxIdle is how long an index that no process uses is kept.
	MaxIdle = 48 * time.Hour
	// maxCopies is how many processes may have an index of one name open at once.
	maxCopies = 16
	// parallelMerges is more than one, so that a long merge leaves room for other indexes' short ones.
	parallelMerges = 2
)

var folderName = regexp.MustCompile(`^[0-9a-f]{32}-\d+$`)

// Store keeps indexes in a folder that other processes may use too. An index that is neither in use nor being merged
// takes no memory, file handle or lock. A Store is safe for concurrent use.
type Store struct {
	dir string
	log zerolog.Logger
	// merges admits the background merges.
	merges *semaphore.Weighted

	// mu guards open and its values. It is not held during I/O.
	mu   sync.Mutex
	open map[string]*held
}

// held is an index that is in use, or is being merged, or both.
type held struct {
	*Index
	inUse bool
	// stopMerging ends the background merges and waits for them. It is nil if there are none.
	stopMerging func()
}

// Folder returns dir or, if that is empty, a folder among the system's temporary files.
func Folder(dir string) string {
	return cmp.Or(dir, filepath.Join(os.TempDir(), fmt.Sprintf("icefence-index-%d", os.Geteuid())))
}

// NewStore keeps indexes in the [Folder] of dir. It touches no file.
func NewStore(dir string, log zerolog.Logger) *Store {
	return &Store{dir: Folder(dir), log: log, merges: semaphore.NewWeighted(parallelMerges), open: map[string]*held{}}
}

// Use calls use with the index of that name, which is empty unless it was made with the same meaning. If use returns
// [ErrDamaged], the index is removed. Calls for one name must not overlap.
func (s *Store) Use(name, meaning string, use func(*Index) error) error {
	h, err := s.acquire(name, meaning)
	if err != nil {
		return err
	}
	if err = use(h.Index); errors.Is(err, ErrDamaged) {
		s.discard(name, h)
		return err
	}
	isDue := h.isMergeDue()
	s.mu.Lock()
	defer s.mu.Unlock()
	h.inUse = false
	if isDue && h.stopMerging == nil {
		s.startMerging(name, h)
	}
	s.closeIfIdle(name, h)
	return err
}

func (s *Store) acquire(name, meaning string) (*held, error) {
	s.mu.Lock()
	h := s.open[name]
	if h != nil {
		h.inUse = true
	}
	s.mu.Unlock()
	if h != nil {
		h.mu.Lock()
		serves := h.state.serves(meaning)
		h.mu.Unlock()
		if serves {
			return h, nil
		}
		s.discard(name, h)
	}
	dir, err := s.lock(name)
	if err != nil {
		return nil, unusable(s.dir, err)
	}
	loaded, err := loadState(dir, meaning)
	if err != nil {
		dir.unlock()
		return nil, err
	}
	h = &held{Index: newIndex(dir, loaded), inUse: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[name] = h
	return h, nil
}

// lock takes the first copy of an index that no other process has open.
func (s *Store) lock(name string) (dir *directory, err error) {
	hash := HashOf([]byte(name))
	for i := range maxCopies {
		path := filepath.Join(s.dir, fmt.Sprintf("%016x%016x-%d", hash.High, hash.Low, i))
		if err := os.MkdirAll(path, dirMode); err != nil {
			return nil, err
		}
		if dir, err = lockDirectory(path); !errors.Is(err, errTaken) {
			break
		}
	}
	return dir, err
}

// discard removes an index that the caller is using.
func (s *Store) discard(name string, h *held) {
	s.mu.Lock()
	stop := h.stopMerging
	delete(s.open, name)
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
	_ = h.dir.Remove(stateName) // If the state stays, its runs' absence is noticed.
	h.remove(h.state.Runs)
	h.dir.unlock()
}

// closeIfIdle needs mu.
func (s *Store) closeIfIdle(name string, h *held) {
	if !h.inUse && h.stopMerging == nil {
		delete(s.open, name)
		h.dir.unlock()
	}
}

// startMerging needs mu.
func (s *Store) startMerging(name string, h *held) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	h.stopMerging = func() {
		cancel()
		<-ended
	}
	go func() {
		defer close(ended)
		defer cancel()
		if err := s.mergeWhileDue(ctx, h.Index); err != nil && ctx.Err() == nil {
			s.log.Warn().Err(err).Msg("cannot merge the runs of a keyed table's index")
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		h.stopMerging = nil
		s.closeIfIdle(name, h)
	}()
}

func (s *Store) mergeWhileDue(ctx context.Context, x *Index) (err error) {
	for merged := true; merged; {
		if err := s.merges.Acquire(ctx, 1); err != nil {
			return err
		}
		merged, err = x.mergeChosen(ctx, x.due)
		s.merges.Release(1)
	}
	if errors.Is(err, ErrDamaged) {
		// Lookups may never touch the damaged block, and the runs would then never be merged.
		x.mu.Lock()
		defer x.mu.Unlock()
		x.state.Meaning = ""
		return errors.Join(err, x.state.save(x.dir))
	}
	return err
}

// Sweep removes the indexes that no process has changed for [MaxIdle].
func (s *Store) Sweep(now time.Time) {
	folders, _ := os.ReadDir(s.dir) // A fault shows when an index is used.
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil || !folderName.MatchString(folder.Name()) || now.Sub(info.ModTime()) < MaxIdle {
			continue
		}
		path := filepath.Join(s.dir, folder.Name())
		dir, err := lockDirectory(path)
		if err != nil {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			s.log.Warn().Err(err).Msg("cannot remove an index that is no longer used")
		}
		dir.unlock()
	}
}

// Close ends the background merges. No index may be in use.
func (s *Store) Close() {
	s.mu.Lock()
	var stops []func()
	for _, h := range s.open {
		stops = append(stops, h.stopMerging)
	}
	s.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}
