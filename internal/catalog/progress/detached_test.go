package progress

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// widened is the sample with that many partitions, at offsets that do not compress.
func widened(partitions int32) Commit {
	wide, random := sample, rand.New(rand.NewPCG(1, 1))
	wide.State, wide.Ranges = sample.State.Clone(), nil
	for partition := range partitions {
		next := 1000 + random.Int64N(1<<40)
		wide.State.Topics["orders"].Ledger[partition], wide.State.Topics["orders"].Frontier[partition] = next, next
		wide.Ranges = append(wide.Ranges, Range{"orders", 1, partition, next - random.Int64N(1000), next})
	}
	return wide
}

func asRead(header map[string]string) map[string][]byte {
	read := map[string][]byte{}
	for key, value := range header {
		read[key] = []byte(value)
	}
	return read
}

func TestADetachedSummaryKeepsItsStoredForm(t *testing.T) {
	want, stored := widened(30), golden(t, "summary-detached-v1.json")
	summary, _ := want.Detached()
	if diff := cmp.Diff(stored, summary); diff != "" {
		t.Errorf("written (-stored +now):\n%s", diff)
	}
	commit, err := parseDetached(stored, asRead(golden(t, "header-v1.json")))
	if diff := cmp.Diff(want, commit); err != nil || diff != "" {
		t.Errorf("read: %v\n%s", err, diff)
	}
}

func TestASummaryDoesNotGrowWithThePartitions(t *testing.T) {
	if summary, header := widened(8).Detached(); header != nil || !cmp.Equal(summary, widened(8).Summary()) {
		t.Errorf("a narrow topic's summary is %v", summary)
	}
	narrow, _ := widened(30).Detached()
	wide := widened(25_000)
	summary, header := wide.Detached()
	if diff := cmp.Diff(narrow, summary); diff != "" || len(header) < 2 {
		t.Errorf("%d parts, and the summary (-narrow +wide):\n%s", len(header), diff)
	}
	commit, err := parseDetached(summary, asRead(header))
	if err != nil || commit.State.Encode() != wide.State.Encode() || len(commit.Ranges) != len(wide.Ranges) {
		t.Errorf("it is read back with %d ranges, or with another state: %v", len(commit.Ranges), err)
	}
	delete(header, keyPart+"1")
	if _, err := parseDetached(summary, asRead(header)); err == nil {
		t.Error("a header that lacks a part was read")
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(golden(f, "header-v1.json")[keyPart+"0"])
	summary := golden(f, "summary-detached-v1.json")
	f.Fuzz(func(t *testing.T, part string) {
		commit, err := parseDetached(summary, map[string][]byte{keyPart + "0": []byte(part)})
		if err == nil && commit.Number != sample.Number {
			t.Errorf("the header changed the commit's number to %d", commit.Number)
		}
	})
}
