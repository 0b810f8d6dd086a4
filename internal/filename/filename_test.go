package filename

import (
	"strings"
	"testing"
)

const (
	table = "0b6f7c1e-1111-4222-8333-444455556666"
	id    = "6f1d2c3e-0000-4000-8000-000000000001"
)

func TestTheFormIsStable(t *testing.T) {
	name := "s3://lake/t/data/icefence-web_clicks-7556b83b0a400b8f-1700000000123-" + id + ".parquet"
	if ms, ours := OwnerOf("web.clicks", table).CreatedMs(name); !ours || ms != 1700000000123 {
		t.Errorf("%s was read as %d, %t", name, ms, ours)
	}
}

func TestOnlyTheOwnerKnowsAName(t *testing.T) {
	long := strings.Repeat("g", maxGroupLen)
	owners := []Owner{
		OwnerOf("a.b", table), OwnerOf("a_b", table), OwnerOf("a", table),
		OwnerOf("a.b", id), OwnerOf(long+"1", table), OwnerOf(long+"2", table),
	}
	for i, writer := range owners {
		for j, reader := range owners {
			for _, ending := range []string{".parquet", ".puffin", ".files.json", "-m12.avro", "-snap-77.avro"} {
				name := writer.New(5) + ending
				if _, ours := reader.CreatedMs("/data/" + name); ours != (i == j) {
					t.Errorf("%s is one of %s: %t", name, reader.Prefix(), ours)
				}
			}
		}
	}
	for _, ending := range []string{"", ".parquet.bak", " copy.parquet", ".parquet/part-0"} {
		if _, ours := owners[0].CreatedMs(owners[0].New(5) + ending); ours {
			t.Errorf("a name that ends in %q was taken for ours", ending)
		}
	}
}

func FuzzCreatedMs(f *testing.F) {
	f.Add("sink", uint32(7), "x")
	f.Fuzz(func(t *testing.T, group string, ms uint32, other string) {
		owner := OwnerOf(group, table)
		if got, ours := owner.CreatedMs(other + "/" + owner.New(int64(ms)) + ".parquet"); !ours || got != int64(ms) {
			t.Errorf("%d was read as %d, %t", ms, got, ours)
		}
		if got, _ := owner.CreatedMs(owner.Prefix() + other); got < 0 {
			t.Errorf("%q was read as %d", other, got)
		}
	})
}
