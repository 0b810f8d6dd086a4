package upkeep

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// model is a table whose files take 20 bytes a row, and 2,000 besides.
type model struct {
	planner
	files               []dataFile
	made, large         int
	ingested, rewritten int64
}

func newModel(targetBytes int64) *model {
	return &model{
		planner: planner{targetBytes: targetBytes, now: time.Unix(1_800_000_000, 0),
			request: ledger.PlanRequest{Tasks: 1}},
	}
}

func (m *model) add(partition string, rows int64) int64 {
	m.made++
	file := dataFile{
		path: fmt.Sprint(m.made), partition: tablePartition{values: partition}, rows: rows,
		bytes: 2000 + 20*rows, createdMs: m.now.UnixMilli(),
	}
	if isSmall(file.bytes, m.targetBytes) {
		m.files = append(m.files, file)
	} else {
		m.large++
	}
	return file.bytes
}

func (m *model) compact() (tasks int) {
	for _, groups := range m.plan(slices.Clone(m.files)) {
		for _, group := range groups {
			var rows int64
			for _, input := range group.Inputs {
				rows += input.Rows
				m.files = slices.DeleteFunc(m.files, func(f dataFile) bool { return f.path == input.Path })
			}
			partition, _ := json.Marshal(group.Partition)
			m.rewritten += m.add(string(partition), rows)
		}
		tasks++
	}
	return tasks
}

func TestTenThousandCommitsLeaveFewFilesForLittleWork(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, rows := range map[string]func(commit int) int64{
		"one row":  func(int) int64 { return 1 },
		"a little": func(int) int64 { return 500 },
		"10,000":   func(int) int64 { return 9000 + random.Int64N(2000) },
		"bursts":   func(int) int64 { return int64(math.Pow(10, 5*random.Float64())) },
		"rising":   func(commit int) int64 { return int64(commit) },
		"falling":  func(commit int) int64 { return int64(10_001 - commit) },
	} {
		for _, planEvery := range []int{5, 60} {
			m, most := newModel(512<<20), 0
			for commit := 1; commit <= 10_000; commit++ {
				m.now = m.now.Add(time.Second)
				m.ingested += m.add("null", rows(commit))
				if commit%planEvery == 0 {
					for m.compact() > 0 {
					}
					most = max(most, len(m.files)+m.large)
				}
			}
			ratio := float64(m.rewritten) / float64(m.ingested)
			t.Logf("%s, planned every %d: at most %d files; %.2f bytes rewritten for each",
				name, planEvery, most, ratio)
			if most >= 100 || ratio >= 5 {
				t.Fail()
			}
		}
	}
}

func TestAColdPartitionIsMergedButNotForEachLateRow(t *testing.T) {
	m := newModel(512 << 20)
	for _, rows := range []int64{1000, 1000, 100, 100, 1} {
		m.add(`["YQ=="]`, rows)
	}
	for _, step := range []struct {
		wait  time.Duration
		late  bool
		files int
	}{{time.Minute, false, 5}, {coldAge, false, 1}, {2 * coldAge, true, 2}, {2 * coldAge, true, 2}} {
		if step.late {
			m.add(`["YQ=="]`, 1)
		}
		m.now = m.now.Add(step.wait)
		m.compact()
		if len(m.files) != step.files {
			t.Fatalf("%+v left %d files", step, len(m.files))
		}
	}
	m.request.Before = m.now
	m.compact()
	if len(m.files) != 1 || m.compact() != 0 {
		t.Errorf("a request left %d files", len(m.files))
	}
}

func TestTasksAreBoundedAndShareNoFile(t *testing.T) {
	for _, pathBytes := range []int{1, 200, 900} {
		for _, partitions := range []int{1, 3, 1000} {
			m := newModel(20 << 20)
			m.request = ledger.PlanRequest{Tasks: math.MaxInt, Before: m.now}
			for i := range 3000 {
				partition, _ := json.Marshal([][]byte{fmt.Append(nil, i%partitions)})
				m.add(string(partition), int64(1+i))
				m.files[i].path += strings.Repeat("a<", pathBytes)
				m.files[i].deletes = control.DigestOf([]string{"deletes"})
				m.files[i].lineage = &control.Lineage{FirstRowID: new(int64(math.MaxInt64)), Sequence: math.MaxInt64}
			}
			seen := map[string]bool{}
			for _, groups := range m.plan(m.files) {
				var bytes int64
				for _, group := range groups {
					for _, input := range group.Inputs {
						bytes += input.Bytes
						if seen[input.Path] || len(group.Inputs) < 2 {
							t.Fatalf("%.10s is planned twice, or alone", input.Path)
						}
						seen[input.Path] = true
					}
				}
				text := control.Encode(&control.Rewrite{Task: control.RewriteTask{Groups: groups}})
				if len(text) > 500_000 || bytes > m.targetBytes {
					t.Errorf("a task has %d bytes of JSON, and %d of files", len(text), bytes)
				}
			}
			if len(seen) < len(m.files)-3 {
				t.Errorf("only %d files are planned", len(seen))
			}
		}
	}
}

// keyedModel is a keyed table of format version 2 whose updates choose their keys at random.
type keyedModel struct {
	*model
	keys int64
	// largestTask is the most rows that one task has written.
	largestTask int64
}

func (m *keyedModel) addLive(rows, live int64) {
	m.made++
	m.files = append(m.files, dataFile{
		path: fmt.Sprint(m.made), rows: rows, bytes: 2000 + 20*rows, deleted: rows - live, createdMs: m.now.UnixMilli(),
	})
}

// update commits that many updates, and deletes as many rows from each file as are expected.
func (m *keyedModel) update(count int64) {
	touched, winners := 1-math.Exp(-float64(count)/float64(m.keys)), int64(0)
	for i, file := range m.files {
		died := int64(math.Round(float64(file.liveRows()) * touched))
		m.files[i].deleted, winners = file.deleted+died, winners+died
	}
	m.files = slices.DeleteFunc(m.files, func(f dataFile) bool { return f.liveRows() == 0 })
	m.addLive(max(count, winners), winners)
	m.ingested += count
}

func (m *keyedModel) compact() (tasks int) {
	m.targetRows = keyedTargetRows(m.files)
	for _, groups := range m.plan(slices.Clone(m.files)) {
		var live int64
		for _, input := range groups[0].Inputs {
			i := slices.IndexFunc(m.files, func(f dataFile) bool { return f.path == input.Path })
			live, m.files = live+m.files[i].liveRows(), slices.Delete(m.files, i, i+1)
		}
		m.rewritten, m.largestTask, tasks = m.rewritten+live, max(m.largestTask, live), tasks+1
		for ; live > 0; live -= m.targetRows {
			m.addLive(min(live, m.targetRows), min(live, m.targetRows))
		}
	}
	return tasks
}

func TestRandomUpdatesLeaveFewFilesAndDeletedRowsForLittleWork(t *testing.T) {
	for _, test := range []struct {
		keys, perCommit, seconds int64
		// These bound the files and the stored rows for each key, and the rows rewritten for each update.
		files          int
		stored, copied float64
	}{
		{keys: 1e6, perCommit: 3e6, seconds: 10, files: 1, stored: 1, copied: 0.34},
		{keys: 1e6, perCommit: 1e6, seconds: 10, files: 1, stored: 1, copied: 1},
		{keys: 1e6, perCommit: 2e4, seconds: 1, files: 15, stored: 1.5, copied: 2.5},
		{keys: 1e7, perCommit: 1e4, seconds: 1, files: 32, stored: 1.25, copied: 5.5},
		{keys: 5e7, perCommit: 1e4, seconds: 1, files: 80, stored: 1.25, copied: 7},
	} {
		m := &keyedModel{model: newModel(512 << 20), keys: test.keys}
		for range test.keys / 1e6 {
			m.addLive(1e6, 1e6)
		}
		files, stored := 0, 0.0
		for second := test.seconds; second <= max(600, test.keys/test.perCommit); second += test.seconds {
			m.now = m.now.Add(time.Duration(test.seconds) * time.Second)
			m.update(test.perCommit)
			if second%5 != 0 {
				continue
			}
			for m.compact() > 0 {
			}
			var rows int64
			for _, file := range m.files {
				rows += file.rows
			}
			files, stored = max(files, len(m.files)), max(stored, float64(rows)/float64(test.keys))
		}
		copied := float64(m.rewritten) / float64(m.ingested)
		t.Logf("%d keys, %d updates a commit: at most %d files and %.2f rows a key; %.2f rows rewritten an update",
			test.keys, test.perCommit, files, stored, copied)
		if files > test.files || stored > test.stored || copied > test.copied || m.largestTask > m.targetRows {
			t.Errorf("that exceeds %+v, or a task of %d rows is too large", test, m.largestTask)
		}
	}
}

func TestWhenAFileIsRewrittenForItsDeletedRows(t *testing.T) {
	for name, test := range map[string]struct {
		deleted, othersDeleted int64
		age                    time.Duration
		request, skip, want    bool
	}{
		"below a fifth":             {deleted: 199, age: time.Hour},
		"a fifth":                   {deleted: 200, age: ledger.YoungAge, want: true},
		"young":                     {deleted: 900},
		"young, and a third in all": {deleted: 200, othersDeleted: 800, want: true},
		"all":                       {deleted: 1000, age: time.Hour, want: true},
		"one row, on request":       {deleted: 1, request: true, want: true},
		"no row, on request":        {request: true},
		"no worker can":             {deleted: 500, age: time.Hour, skip: true},
	} {
		m := newModel(1000)
		m.request.Tasks, m.request.SkipDeletes = 2, test.skip
		if test.request {
			m.request.Before = m.now
		}
		other := dataFile{path: "other", rows: 2000, deleted: test.othersDeleted, bytes: 1e6}
		file := dataFile{
			path: "file", rows: 1000, bytes: 1e6, deleted: test.deleted, deletes: "digest",
			createdMs: m.now.Add(-test.age).UnixMilli(),
		}
		got := slices.ContainsFunc(m.plan([]dataFile{file, other}), func(groups []control.RewriteGroup) bool {
			return groups[0].Inputs[0].Path == "file"
		})
		if got != test.want {
			t.Errorf("%s: it is rewritten: %t", name, got)
		}
	}
}

func TestAKeyedTablesNewestFileSharesNoTaskWithOldOnes(t *testing.T) {
	m := &keyedModel{model: newModel(512 << 20)}
	m.targetRows, m.request.Tasks = ledger.KeyedFileRows, 5
	m.addLive(1000, 500)
	m.now = m.now.Add(time.Minute)
	m.addLive(10, 1)
	var got []string
	for _, groups := range m.plan(m.files) {
		got = append(got, fmt.Sprint(len(groups), len(groups[0].Inputs), groups[0].Inputs[0].Rows))
	}
	if want := []string{"1 1 1000", "1 1 10"}; !slices.Equal(got, want) {
		t.Errorf("each task's groups, inputs and rows are %q, want %q", got, want)
	}
}
