package upkeep

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	// A merge's output must have at least a factor times the rows of its largest input, which bounds how often a row is
	// rewritten. The rule counts rows and not bytes, since the bytes shrink when files merge.
	hotFactor  = 12
	coldFactor = 1.5
	// Files of very uneven sizes reach the factor late, so the factor is halved in a table partition with more than
	// crowdedFiles small files.
	crowdedFiles = 60
	// A table partition is cold once its newest small file is this old.
	coldAge = time.Hour

	// A file is rewritten once a fifth of its rows are deleted, which costs four rows for each that is dropped. A young
	// file waits until a third of its table partition's rows are deleted, which costs at most two.
	fileDivisor      = 5
	partitionDivisor = 3
	// A file counts as at least an eighth of its size, since its deleted rows must be read too.
	readDivisor = 8

	// Each file of a keyed table may cost a delete file in every commit, so a large table has larger tasks than
	// [ledger.KeyedFileRows]: it is cut into keyedParts.
	keyedParts = 32

	maxGroupFiles = 1000
	maxTaskGroups = 100
	maxTaskJSON   = 400 << 10
	// inputJSON and groupJSON are upper bounds on the JSON of an input and of a group, without path and partition.
	inputJSON = 210
	groupJSON = 64
)

// tablePartition names a table partition. values is the JSON of its values, as a [control.File] has them.
type tablePartition struct {
	specID int
	values string
}

// dataFile is a live data file that may be rewritten.
type dataFile struct {
	path        string
	partition   tablePartition
	rows, bytes int64
	// deleted is at least the number of deleted rows, and deletes is as in a [control.RewriteInput].
	deleted int64
	deletes string
	// createdMs is 0 for another writer's file.
	createdMs int64
	// lineage is nil below format version 3.
	lineage *control.Lineage
	// due is set by the planner if the file's deleted rows alone are worth a rewrite.
	due bool
}

func (f dataFile) liveRows() int64 { return f.rows - f.deleted }

// size is what the file adds to a task.
func (f dataFile) size() size {
	quoted, _ := json.Marshal(f.path)
	return size{rows: f.liveRows(), bytes: f.liveBytes(), json: int64(inputJSON + len(quoted))}
}

func (f dataFile) liveBytes() int64 {
	if f.deleted == 0 {
		return f.bytes
	}
	return max(f.bytes/readDivisor, int64(float64(f.bytes)*float64(f.liveRows())/float64(f.rows)))
}

// isSmall is defined so that any two small files fit in one output, and the output of a full group is not small.
func isSmall(amount, target int64) bool { return amount < target/2 }

// size measures the live rows of some files, and the files' part of a task's JSON.
type size struct{ rows, bytes, json int64 }

func (s size) plus(other size) size {
	return size{s.rows + other.rows, s.bytes + other.bytes, s.json + other.json}
}

// group is a set of files of one table partition, oldest first.
type group struct {
	files []dataFile
	size
	// gain counts the files that the group removes from the table, plus those that are due.
	gain int64
}

// planner groups files into tasks. It does no I/O.
type planner struct {
	targetBytes int64
	// targetRows bounds the live rows of a task with several inputs, and the rows of an output. It is 0, which is no
	// bound, unless the table is keyed.
	targetRows int64
	now        time.Time
	request    ledger.PlanRequest
}

// keyedTargetRows returns the targetRows of a keyed table.
func keyedTargetRows(files []dataFile) int64 {
	var live int64
	for _, file := range files {
		live += file.liveRows()
	}
	return max(ledger.KeyedFileRows, live/keyedParts)
}

func (p planner) fits(s size) bool {
	return s.bytes <= p.targetBytes && s.json <= maxTaskJSON && (p.targetRows == 0 || s.rows <= p.targetRows)
}

func (p planner) isSmall(file dataFile) bool {
	return isSmall(file.liveBytes(), p.targetBytes) && (p.targetRows == 0 || isSmall(file.liveRows(), p.targetRows))
}

// plan returns the groups of each task.
func (p planner) plan(files []dataFile) [][]control.RewriteGroup {
	busy := setOf(p.request.Avoid)
	for _, task := range p.request.Busy {
		for _, group := range task.Groups {
			for _, input := range group.Inputs {
				busy[input.Path] = true
			}
		}
	}
	partitions := byPartition(slices.DeleteFunc(slices.Clone(files), func(file dataFile) bool {
		return busy[file.path] || file.deletes != "" && p.request.SkipDeletes
	}))
	for i := range partitions {
		partitions[i] = p.dueOrSmall(partitions[i])
	}
	return p.pack(partitions)
}

// byPartition returns the files of each table partition.
func byPartition(files []dataFile) (sorted [][]dataFile) {
	partitions := map[tablePartition][]dataFile{}
	for _, file := range files {
		partitions[file.partition] = append(partitions[file.partition], file)
	}
	for _, key := range slices.SortedFunc(maps.Keys(partitions), func(a, b tablePartition) int {
		return cmp.Or(cmp.Compare(a.specID, b.specID), cmp.Compare(a.values, b.values))
	}) {
		sorted = append(sorted, partitions[key])
	}
	return sorted
}

// pack returns the groups of each task, given the chosen files of each table partition.
func (p planner) pack(partitions [][]dataFile) [][]control.RewriteGroup {
	var lasting, atRisk []group
	for _, chosen := range partitions {
		lasting = append(lasting, p.groupsOf(slices.DeleteFunc(slices.Clone(chosen), p.isAtRisk))...)
		chosen = slices.DeleteFunc(chosen, func(file dataFile) bool { return !p.isAtRisk(file) })
		atRisk = append(atRisk, p.groupsOf(chosen)...)
	}
	tasks := p.tasksOf(lasting, p.request.Tasks)
	return append(tasks, p.tasksOf(atRisk, p.request.Tasks-len(tasks))...)
}

func (p planner) isYoung(file dataFile) bool {
	return file.createdMs > p.now.Add(-ledger.YoungAge).UnixMilli()
}

// isAtRisk reports whether a file may well lose all its rows during a task, which is then given up. A keyed table's
// newest file always does if it holds only keys that change in every commit. Such files get tasks of their own, which
// go last, so that they cannot starve the others. A request needs no such care, since it takes no newer file.
func (p planner) isAtRisk(file dataFile) bool {
	return p.targetRows > 0 && p.request.Before.IsZero() && p.isYoung(file)
}

// tasksOf packs groups into at most limit tasks. The groups that gain the most for the fewest bytes go first.
func (p planner) tasksOf(groups []group, limit int) (tasks [][]control.RewriteGroup) {
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(a.bytes/a.gain, b.bytes/b.gain) })
	var total size
	for _, next := range groups {
		last := len(tasks) - 1
		if last < 0 || len(tasks[last]) == maxTaskGroups || !p.fits(total.plus(next.size)) {
			if len(tasks) >= limit {
				break
			}
			tasks, total = append(tasks, nil), size{}
		}
		tasks[len(tasks)-1] = append(tasks[len(tasks)-1], next.describe())
		total = total.plus(next.size)
	}
	return tasks
}

// dueOrSmall marks the files of one table partition that are due, and removes the others unless they are small.
func (p planner) dueOrSmall(files []dataFile) []dataFile {
	var rows, deleted int64
	for _, file := range files {
		rows, deleted = rows+file.rows, deleted+file.deleted
	}
	for i, file := range files {
		waits := p.isYoung(file) && deleted*partitionDivisor < rows
		hasMany := file.deleted*fileDivisor >= file.rows
		files[i].due = file.deleted > 0 && (hasMany && !waits || !p.request.Before.IsZero())
	}
	return slices.DeleteFunc(files, func(file dataFile) bool { return !file.due && !p.isSmall(file) })
}

// groupsOf cuts one table partition's files into groups. Only a file that is due may be alone in its group.
func (p planner) groupsOf(files []dataFile) (groups []group) {
	factor := coldFactor
	if slices.ContainsFunc(files, func(f dataFile) bool { return f.createdMs > p.now.Add(-coldAge).UnixMilli() }) {
		factor = hotFactor
		if len(files) > crowdedFiles {
			factor /= 2
		}
	}
	if !p.request.Before.IsZero() {
		// Any merge of the files from before that time will do. Newer files wait for the next plan.
		files = slices.DeleteFunc(files, func(f dataFile) bool { return f.createdMs > p.request.Before.UnixMilli() })
		factor = 0
	}
	slices.SortFunc(files, byPriority)
	for len(files) > 0 {
		taken, isFull := p.fill(files)
		if !isFull {
			taken = worthMerging(taken, factor)
		}
		if next := newGroup(taken); next.gain > 0 {
			groups = append(groups, next)
		} else if !isFull {
			break
		}
		files = files[len(taken):]
	}
	return groups
}

// fill returns as many of the first files as one group can hold, but at least one, and whether that left any out.
func (p planner) fill(files []dataFile) ([]dataFile, bool) {
	total := files[0].partition.size()
	for i, file := range files {
		total = total.plus(file.size())
		if i == maxGroupFiles || i > 0 && !p.fits(total) {
			return files[:i], true
		}
	}
	return files, false
}

// worthMerging returns the longest prefix of files that has at least factor times the live rows of its largest file.
// Files that are due are rewritten anyway, so they never count as the largest. files is sorted by [byPriority].
func worthMerging(files []dataFile, factor float64) []dataFile {
	var rows int64
	end := 0
	for i, file := range files {
		rows += file.liveRows()
		if file.due || float64(rows) >= factor*float64(file.liveRows()) {
			end = i + 1
		}
	}
	return files[:end]
}

// byPriority puts the files that are due first, and otherwise those with the fewest live rows.
func byPriority(a, b dataFile) int {
	switch {
	case a.due == b.due:
		return cmp.Or(cmp.Compare(a.liveRows(), b.liveRows()), byAge(a, b))
	case a.due:
		return -1
	}
	return 1
}

func byAge(a, b dataFile) int {
	return cmp.Or(cmp.Compare(a.createdMs, b.createdMs), cmp.Compare(a.path, b.path))
}

func (t tablePartition) size() size { return size{json: int64(groupJSON + len(t.values))} }

func newGroup(files []dataFile) group {
	if len(files) == 0 {
		return group{}
	}
	g := group{files: slices.SortedFunc(slices.Values(files), byAge), size: files[0].partition.size(), gain: -1}
	for _, file := range files {
		g.size, g.gain = g.plus(file.size()), g.gain+1
		if file.due {
			g.gain++
		}
	}
	return g
}

func (g group) describe() control.RewriteGroup {
	described := control.RewriteGroup{SpecID: g.files[0].partition.specID}
	_ = json.Unmarshal([]byte(g.files[0].partition.values), &described.Partition)
	for _, file := range g.files {
		described.Inputs = append(described.Inputs, control.RewriteInput{
			Path: file.path, Rows: file.rows, Bytes: file.bytes, Lineage: file.lineage, Deletes: file.deletes,
		})
	}
	return described
}
