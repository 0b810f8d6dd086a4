package sim

import (
	"errors"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
)

// rowBytes is the size of every row.
const rowBytes = 100

var errDiskFull = errors.New("no space left on device")

// writer holds what a worker has read of one topic since its last flush.
type writer struct {
	*stream
	// ledgers holds, by partition and table, the offset below which the table gets no record.
	ledgers map[int32]map[string]int64
	rows    [maxTargets][]*record
	// uuids holds each table's UUID as of the writer's first use of it. The writer looks it up again only after a
	// discard.
	uuids [maxTargets]string
	// fields holds each table's columns as the writer last saw them, which it does only now and then.
	fields         [maxTargets]int
	createdMs      [maxTargets]int64
	bytes, dropped int64
	archiver
}

func (w *writer) clear() { w.rows, w.closed, w.bytes, w.dropped = [maxTargets][]*record{}, nil, 0, 0 }

func (w *writer) discard() {
	w.clear()
	clear(w.open)
	w.uuids = [maxTargets]string{}
}

func (w *worker) write(to *writer, r *record) {
	r.reads++
	r.readUnder[w.rules] = true
	if r.readUnder[1-w.rules] && r.routes[0] != r.routes[1] {
		w.reached["a record is read under both versions of the rules"]++
	}
	route := r.routes[w.rules]
	if route == 0 {
		to.dropped++
	}
	if to.archived() {
		w.archive(to, r)
		return
	}
	for i, t := range to.targets {
		if route>>i&1 == 0 || r.offset < to.ledgers[r.partition.index][t.name] {
			continue
		}
		if to.uuids[i] == "" {
			to.uuids[i] = w.catalog.ensure(t)
		}
		if len(to.rows[i]) == 0 {
			to.createdMs[i] = w.clock().UnixMilli()
			if to.fields[i] != t.field && w.chance(0.5) {
				to.fields[i] = t.field
			}
		}
		to.rows[i], to.bytes = append(to.rows[i], r), to.bytes+rowBytes
	}
}

// flush closes the files of all tables at once, and answers when the store has synced them.
func (w *worker) flush(effect claim.Flush) {
	from := w.writers[effect.Topic]
	result := claim.Flushed{Topic: effect.Topic, ID: effect.ID, Dropped: from.dropped}
	written := 0
	for i, t := range from.targets {
		if len(from.rows[i]) > 0 {
			files := w.closeFiles(from, i, t)
			w.unsynced, written = append(w.unsynced, w.catalog.filesOf(files)...), written+files.FileCount
			result.Tables = append(result.Tables, files)
		}
	}
	for _, f := range from.closed {
		w.unsynced, written = append(w.unsynced, w.catalog.newFile(from.targets[0], "", f.createdMs, f.rows)), written+1
	}
	if len(from.closed) > 0 {
		result.Tables = []control.TableFiles{
			from.describeObjects(from.targets[0], w.unsynced[len(w.unsynced)-written:]),
		}
	}
	from.clear()
	w.callForWidening(&result)
	f := w.fate(call{kind: flushFiles, from: &w.process})
	if f.loss != nothingLost && written > 0 {
		result = claim.Flushed{Topic: effect.Topic, ID: effect.ID, Err: errDiskFull}
	}
	w.after(w.flushes.delay(w.now, f.there), func() {
		if !w.NoSync {
			w.unsynced = w.unsynced[written:]
		}
		w.step(result)
	})
}

// closeFiles writes what the writer holds for its table i: a data file and, for a keyed table, a key file.
func (w *worker) closeFiles(from *writer, i int, t *table) control.TableFiles {
	files := control.TableFiles{
		Table: t.name, UUID: from.uuids[i], DeadLetters: strings.HasSuffix(t.name, deadLettersSuffix),
		Key: w.setting.keyOf(t), Starts: from.starts(t), OldestFileMs: from.createdMs[i],
		Bytes: int64(len(from.rows[i])) * rowBytes,
	}
	var rows, keys []*record
	for _, r := range from.rows[i] {
		if files.Key != nil && r.does != upserts {
			keys = append(keys, r)
		} else {
			rows = append(rows, r)
		}
	}
	add := func(content string, records []*record) {
		if len(records) > 0 {
			f := w.catalog.newFile(t, files.UUID, files.OldestFileMs, records)
			f.field = from.fields[i]
			files.Files = append(files.Files, control.File{Path: f.path, Content: content, SchemaID: f.field})
		}
	}
	add(control.ContentData, rows)
	add(control.ContentKeys, keys)
	files.Rows, files.FileCount = int64(len(rows)), len(files.Files)
	return files
}

func (w *writer) starts(t *table) (starts control.Offsets) {
	for index, ledgers := range w.ledgers {
		if start, skips := ledgers[t.name]; skips {
			if starts == nil {
				starts = control.Offsets{}
			}
			starts[index] = start
		}
	}
	return starts
}
