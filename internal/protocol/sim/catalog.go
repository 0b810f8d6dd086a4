package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

var (
	errConflict  = errors.New("409: the table has changed")
	errCleanedUp = errors.New("a clean-up has taken a file for an orphan")
	errDenied    = errors.New("403: access denied")
)

// catalog holds the tables, and the store that holds their files.
type catalog struct {
	*world
	tables []*table
	byName map[string]*table
	files  map[string]*file
	// calls counts the loads and swaps that coordinators have sent, and commits the group's snapshots.
	calls, commits int
	// stalls is the odds that publishing stops half way.
	stalls float64
	// meddling is the odds that a fault is aimed at a keyed table's task or plan.
	meddling float64
	// drift is the odds that a flush calls for a widening, and that a fault is aimed at redriven rows.
	drift float64
	// decidedRewrites holds, by task, the epoch that decided it.
	decidedRewrites map[string]int64
}

// table is the state behind one table name. It outlives a drop of the table.
type table struct {
	name    string
	streams []*stream
	// unlisted is set if the settings do not name it.
	unlisted bool
	// uuid is empty while there is no such table.
	uuid string
	// version rises with every change to the metadata, whoever makes it.
	version int
	state   ledger.State
	// number counts the group's commits, as the metadata does.
	number int64
	// history holds the snapshots that are part of the table, oldest first. Only a keyed table has another engine's.
	history    []snapshot
	rolledBack bool
	// expired counts the snapshots at the start of history that have expired.
	expired int
	// written holds every file that was made for this name, and objects holds the files that an archive has published.
	written, objects []*file

	// refusesSwaps and refusesLoads make those calls fail until the table is mended.
	refusesSwaps, refusesLoads bool
	// hiccups is how many more loads will report the table as missing although it exists.
	hiccups int
	// harmed is set once the run has rolled it back or dropped it.
	harmed bool
	// unmended holds the topics that lost rows in a rollback or drop, until an operator has dealt with the loss.
	unmended map[string]bool
	// unrestored holds, by topic, the rows that were lost by restoring a backup before the group's offsets had passed
	// them. The group must write them again by itself, or else call for an operator.
	unrestored map[string][]*record
	// forgotten is set from the loss of the control topic until the new one lists the table.
	forgotten bool

	// deletes is set for the run's keyed table, whatever the settings are now.
	deletes       *table
	formatVersion int
	// resolver is the worker that was last given a task, and lastAnswer the last answer that any worker gave.
	resolver   string
	lastAnswer *control.Resolved
	// mayStop is set once the run has changed the key or added an equality delete.
	mayStop, hasEqualityDelete bool

	schema
	// retypedIn is the epoch in which the last retype began.
	retypedIn int64
	// mayDetach is set once a commit has been allowed a form that the previous release cannot read.
	mayDetach bool
}

type snapshot struct {
	id     int64
	state  ledger.State
	number int64
	// files holds the data files, and deletes the delete files.
	files, deletes []*file
	// rows holds the records that the table has taken. In a keyed table, most of them are no longer visible.
	rows []*record
	// key is the key under which the table has its rows, whatever state says.
	key *control.Key
	exceptions
}

// file is one data file, key file, delete file or object.
type file struct {
	path string
	rows []*record
	// uuid is the table that it was made for.
	uuid      string
	createdMs int64
	// deleted is set by upkeep.
	deleted bool
	// lost is set by a crash before the file was synced, and orphaned by a clean-up before it was committed.
	lost, orphaned, committed bool
	// withdrawn is set once its decision has been lost or dropped.
	withdrawn bool
	// decidedIn is the epoch that decided its report, or 0.
	decidedIn int64
	// damaged keeps a worker from reading it.
	damaged bool
	// sequence is the table's version when it got the file.
	sequence int64
	// reported is the file that this one was converted from, and redrivenBy is the task that made it of dead letters.
	reported   *file
	redrivenBy string
	fields
	deleteFile
}

func (c *catalog) table(name string) *table {
	if c.byName[name] == nil {
		c.byName[name] = &table{
			name: name, formatVersion: 2, unmended: map[string]bool{}, unrestored: map[string][]*record{},
		}
		c.byName[name].unlisted = c.byName[name].family() == c.unlisted
		c.tables = append(c.tables, c.byName[name])
	}
	return c.byName[name]
}

func (c *catalog) newFile(t *table, uuid string, createdMs int64, rows []*record) *file {
	f := &file{path: c.newID("file"), uuid: uuid, createdMs: createdMs, rows: rows}
	c.files[f.path], t.written = f, append(t.written, f)
	return f
}

func (c *catalog) filesOf(reported control.TableFiles) (files []*file) {
	for _, f := range reported.Files {
		files = append(files, c.files[f.Path])
	}
	for _, object := range reported.Objects {
		files = append(files, c.files[object.Staged])
	}
	return files
}

// current returns the table's current snapshot, which is empty if it has none.
func (t *table) current() *snapshot {
	if len(t.history) == 0 {
		return &snapshot{}
	}
	return &t.history[len(t.history)-1]
}

// draft returns a copy of the current snapshot, to make the next one of.
func (t *table) draft() snapshot {
	next := *t.current()
	next.files, next.deletes, next.rows = slices.Clone(next.files), slices.Clone(next.deletes), slices.Clip(next.rows)
	return next
}

func (t *table) rows() []*record { return t.current().rows }
func (t *table) live() []*file   { return t.current().files }

// family is the table's name or, for a dead-letter table or a deletes table, the name of its main table.
func (t *table) family() string {
	return strings.TrimSuffix(strings.TrimSuffix(t.name, deadLettersSuffix), deletesSuffix)
}

func (c *catalog) ensure(t *table) string {
	if t.uuid == "" {
		t.uuid = c.newID("uuid")
		t.version++
	}
	return t.uuid
}

func (c *catalog) load(t *table) (ledger.Head, error) {
	switch {
	case t.refusesLoads:
		return ledger.Head{}, errDenied
	case t.isArchive():
		return ledger.Head{UUID: ledger.ArchiveUUID, State: t.state}, nil
	case t.uuid == "":
		return ledger.Head{}, ledger.ErrNoTable
	case t.hiccups > 0 && !t.forgotten:
		t.hiccups--
		c.reached["the catalog denies a table that exists"]++
		return ledger.Head{}, ledger.ErrNoTable
	}
	head := c.headOf(t)
	if c.Wire {
		head.State = c.throughJSON(head.State)
	}
	return head, nil
}

func (c *catalog) headOf(t *table) ledger.Head {
	head := ledger.Head{
		UUID: t.uuid, Branch: "main", Number: t.number, State: t.state, RolledBack: t.rolledBack,
		Upkeep: c.upkeep, Version: t.version,
		SnapshotID: t.current().id, HasRows: len(t.live()) > 0, FormatVersion: t.formatVersion,
	}
	if t.rolledBack && len(t.history) > 0 {
		head.Surviving = new(t.current().state)
	}
	return head
}

func (c *catalog) throughJSON(state ledger.State) ledger.State {
	decoded, err := ledger.Decode(state.Encode())
	if err != nil {
		c.fail("a ledger does not survive its JSON form: %v", err)
	}
	return decoded
}

// swap knows nothing of the protocol: it adds whatever it is given, if the head is the current one.
func (c *catalog) swap(t *table, head ledger.Head, change ledger.Change) error {
	if t.isArchive() {
		return c.publish(t, head, change)
	}
	appends := appendsOf(change)
	if slices.ContainsFunc(appends, func(step *ledger.Append) bool { return c.firstFile(step).orphaned }) {
		// The error does not say whose file it is, so it counts against every topic of the change.
		for _, refused := range appends {
			c.broker.streams[refused.Topic].doubt()
		}
		return fmt.Errorf("%w: %w", ledger.ErrBadFiles, errCleanedUp)
	}
	switch {
	case t.refusesSwaps:
		return errDenied
	case head.Version != t.version:
		c.reached["a swap loses its race"]++
		return errConflict
	}
	t.mayDetach = t.mayDetach || change.MayDetach
	if err := c.checkFiltered(t, change); err != nil {
		return err
	}
	if err := c.checkFields(t, change); err != nil {
		return err
	}
	if c.Trace != nil {
		c.trace("catalog", "commits to %s: %s", t.name, describe(change))
	}
	if change.State.Epoch < c.broker.elected {
		c.reached["a zombie lands a snapshot"]++
	}
	c.checkChange(t, change)
	next, had := t.draft(), len(t.rows())
	for _, step := range change.Steps {
		switch {
		case step.Gaps, step.Job:
		case step.Retype != nil:
			if err := c.landRetype(t, step.Retype, change.State.Epoch); err != nil {
				return err
			}
		case step.Rewrite != nil && step.Rewrite.Task.Redrive != nil:
			if err := c.landLetters(t, &next, step.Rewrite, change.State.Epoch); err != nil {
				return err
			}
		case step.Append != nil && step.Append.Files.RedrivenOnto != nil:
			c.landRedriven(t, &next, step.Append)
		case step.Append != nil:
			c.land(t, &next, step.Append)
		case step.Resolution != nil:
			c.landResolution(t, &next, step.Resolution)
		case step.Move != nil:
			c.landMove(t, &next, change)
		case step.Rewrite != nil || step.Expire:
			return c.landUpkeep(t, head.Number+1, change)
		default:
			c.fail("contract: table %s got a step that the simulator does not know", t.name)
		}
	}
	c.addSnapshot(t, head.Number+1, change.State, next)
	if move := change.Steps[0].Move; move != nil {
		c.excuseStrayReplay(t, c.broker.streams[move.Topic])
	}
	if len(appends) == 0 {
		return nil
	}
	for _, step := range appends {
		// The leader may have loaded the table before this commit landed, and then does not see the commit.
		if c.firstFile(step).original().withdrawn && (t.unlisted || !c.byLeader(change)) {
			c.broker.streams[step.Topic].excuseUnseen(t)
		}
	}
	c.checkStored(t, appends)
	if t.current().key != nil {
		c.checkApplied(t, t.current(), t.rows()[had:])
	}
	return c.meddleWithRedrive(t, appends[0])
}

func appendsOf(change ledger.Change) (appends []*ledger.Append) {
	for _, step := range change.Steps {
		if step.Append != nil {
			appends = append(appends, step.Append)
		}
	}
	return appends
}

// firstFile stands for all the files of an append, since they are decided, withdrawn and cleaned up together.
func (c *catalog) firstFile(step *ledger.Append) *file { return c.files[step.Files.Files[0].Path] }

// original returns the file that a report named.
func (f *file) original() *file {
	for f.reported != nil {
		f = f.reported
	}
	return f
}

// addSnapshot commits one of the group's snapshots.
func (c *catalog) addSnapshot(t *table, number int64, state ledger.State, next snapshot) {
	for _, f := range slices.Concat(next.files, next.deletes) {
		if f.deleted {
			c.fail("lost: table %s points at %s, which upkeep has deleted", t.name, f.path)
		}
	}
	c.commits++
	t.version++
	t.state, t.number, t.rolledBack = state, number, false
	if c.Wire {
		t.state = c.throughJSON(t.state)
	}
	next.state, next.number = t.state, number
	c.checkWhole(t, &next)
	c.checkKey(t, &next)
	if next.key != nil {
		c.checkMirror(t, &next)
		c.checkDeleteFiles(t, &next)
	}
	c.push(t, next)
}

// push makes a snapshot the current one.
func (c *catalog) push(t *table, next snapshot) {
	next.id = int64(t.version)
	for _, f := range next.files {
		f.sequence = cmp.Or(f.sequence, next.id)
	}
	t.history = append(t.history, next)
	c.expire(t)
}

// byLeader reports whether a change is by the last coordinator that was elected.
func (c *catalog) byLeader(change ledger.Change) bool {
	return control.Tenure{Epoch: change.State.Epoch, Coordinator: change.Coordinator} == c.broker.leading
}

func (c *catalog) land(t *table, next *snapshot, step *ledger.Append) {
	for i, f := range c.filesOf(step.Files) {
		f.committed = true
		if f.lost {
			c.fail("lost: table %s points at %s, which a crash took before it was synced", t.name, f.path)
		}
		for _, r := range f.rows {
			c.checkLanding(t, r, step)
		}
		next.rows = append(next.rows, f.rows...)
		if step.Files.Files[i].Content != control.ContentKeys {
			next.files = append(next.files, f)
		}
	}
}

// rollBack keeps the first few of the group's commits. The table property is not rolled back.
func (c *catalog) rollBack(t *table, keep int) {
	c.happen("a table is rolled back", t.name, keep)
	c.destroy(t, keep)
	t.rolledBack = true
}

// restore takes all of the table's metadata back, as a catalog's backup does. Nothing in the table shows that.
func (c *catalog) restore(t *table, keep int) {
	c.happen("a table is restored from a backup", t.name, keep)
	before, unmended := t.rows(), maps.Clone(t.unmended)
	c.destroy(t, keep)
	t.state, t.number, t.rolledBack, t.unmended = ledger.State{}, 0, false, unmended
	if keep > 0 {
		t.state, t.number = t.history[keep-1].state, t.history[keep-1].number
	}
	for _, r := range before {
		p, bit := r.partition, tableSet(1)<<r.partition.indexOf(t)
		switch {
		case r.in&bit != 0 || t.forgotten || p.topic != p.stream.topic:
		case p.mark != nil && p.mark.TopicID == p.id && r.offset < p.mark.Offset:
			t.unmended[p.name] = true
		case r.routes[0]&r.routes[1]&bit != 0:
			t.unrestored[p.name] = append(t.unrestored[p.name], r)
		}
	}
}

func (c *catalog) drop(t *table) {
	c.happen("a table is dropped", t.name)
	c.destroy(t, 0)
	t.uuid, t.state, t.number, t.rolledBack = "", ledger.State{}, 0, false
	for _, s := range t.streams {
		s.excuseLostOffsets()
	}
}

func (c *catalog) destroy(t *table, keep int) {
	before := t.rows()
	t.history, t.expired, t.harmed = t.history[:keep], min(t.expired, keep), true
	t.version++
	clear(t.unrestored)
	for _, s := range t.streams {
		if _, fed := t.state.Topics[s.name]; fed && !t.forgotten {
			t.unmended[s.name] = true
		}
	}
	t.excuseDestroyed(before)
}

// removeOrphans is an outside clean-up that treats every uncommitted file as an orphan.
func (c *catalog) removeOrphans() {
	c.happen("uncommitted files are cleaned up")
	for _, f := range c.files {
		f.orphaned = !f.committed
	}
}
