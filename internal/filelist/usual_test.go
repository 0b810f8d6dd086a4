package filelist

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
)

var usualFile = control.File{
	Path: "s3://lake/a]}", Content: "data", SchemaID: 1, SpecID: 20, Partition: [][]byte{nil, {}, {255, 254}},
	Rows: 100, Bytes: 1 << 50, SplitOffsets: []int64{4, 99}, Columns: []control.ColumnStats{
		{FieldID: 1, Bytes: 7},
		{FieldID: 2, Values: new(int64(3)), Nulls: new(int64(0)), NaNs: new(int64(1))},
		{FieldID: 3, Lower: []byte{}, Upper: []byte{1}},
	},
}

func TestUsualFilesNeedNoLibraryUntilAnotherComes(t *testing.T) {
	usual := slices.Repeat([]control.File{usualFile}, 1000)
	others := []control.File{{Path: "é", ContentBytes: 1}, usualFile}
	list := control.Encode(&control.FileList{Files: slices.Concat(usual, others)})
	var first []control.File
	rest, err := io.ReadAll(readUsual(bytes.NewReader(list), func(file control.File) bool {
		first = append(first, file)
		return true
	}))
	if want := control.Encode(&control.FileList{Files: others}); err != nil || !bytes.Equal(rest, want) {
		t.Errorf("%.300s is left, want %s: %v", rest, want, err)
	}
	if len(first) != len(usual) || !cmp.Equal(first[0], usualFile) || !cmp.Equal(first[999], usualFile) {
		t.Errorf("%d files were read, starting with %v", len(first), first[:min(1, len(first))])
	}
	for range Read(bytes.NewReader(list)) {
		break // Nothing more may be yielded.
	}
}

func FuzzListsAreReadAsTheLibraryReadsThem(f *testing.F) {
	f.Add(control.Encode(&control.FileList{Files: []control.File{usualFile, usualFile, sample[1]}})[len(opening()):])
	f.Fuzz(func(t *testing.T, files []byte) {
		list := append(opening(), files...)
		var got, want []control.File
		collect := func(into *[]control.File) func(control.File) bool {
			return func(file control.File) bool {
				*into = append(*into, file)
				return true
			}
		}
		_, wantErr := decode(json.NewDecoder(bytes.NewReader(list)), collect(&want))
		_, err := decode(json.NewDecoder(readUsual(bytes.NewReader(list), collect(&got))), collect(&got))
		if diff := cmp.Diff(want, got); diff != "" || (err == nil) != (wantErr == nil) {
			t.Errorf("%v, want %v (-want +got):\n%s", err, wantErr, diff)
		}
	})
}
