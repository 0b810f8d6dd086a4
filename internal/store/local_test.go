package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// recorder lists the system calls made at or under root, and fails one of them.
type recorder struct {
	root    string
	calls   []string
	failing string
	failure error
}

func newRecorder(t *testing.T) (*recorder, Local) {
	t.Helper()
	r := &recorder{root: t.TempDir(), failure: syscall.EIO}
	return r, Local{fake: &disk{
		create: func(path string) (syncFile, error) {
			file, err := createFile(path)
			return recordedFile{r, file}, err
		},
		syncDir: func(path string) error {
			if rest, inside := strings.CutPrefix(path, r.root); inside {
				return r.call("sync ." + rest)
			}
			return nil
		},
	}}
}

func (r *recorder) call(name string) error {
	r.calls = append(r.calls, name)
	if name == r.failing {
		r.failing = ""
		return r.failure
	}
	return nil
}

func (r *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(r.calls, want) {
		t.Errorf("calls = %q, want %q", r.calls, want)
	}
	r.calls = nil
}

type recordedFile struct {
	*recorder
	file syncFile
}

func (f recordedFile) Write(data []byte) (int, error) {
	if err := f.call("write"); err != nil {
		return 0, err
	}
	return f.file.Write(data)
}
func (f recordedFile) Sync() error  { return f.call("sync") }
func (f recordedFile) Close() error { return errors.Join(f.file.Close(), f.call("close")) }

func start(t *testing.T, local Local, location string) Writer {
	t.Helper()
	writer, err := local.Create(t.Context(), location)
	must(t, err)
	_, _ = writer.Write([]byte("x"))
	return writer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConfirmSyncsTheFileAndThenEveryDirectory(t *testing.T) {
	r, local := newRecorder(t)
	writer := start(t, local, r.root+"/a/b/one")
	must(t, writer.Confirm())
	r.expect(t, "write", "sync", "close", "sync ./a/b", "sync ./a", "sync .")

	must(t, writer.Confirm())
	writer.Abort()
	r.expect(t)
	if _, err := os.Stat(r.root + "/a/b/one"); err != nil {
		t.Errorf("Abort after Confirm: %v", err)
	}

	must(t, start(t, local, r.root+"/a/b/two").Confirm())
	r.expect(t, "write", "sync", "close", "sync ./a/b")
}

func TestDirectoriesMadeByOthersAreSyncedToo(t *testing.T) {
	want := []string{"write", "sync", "close", "sync ./a/b", "sync ./a", "sync ."}
	t.Run("another process", func(t *testing.T) {
		r, local := newRecorder(t)
		must(t, os.MkdirAll(r.root+"/a/b", 0o700))
		must(t, start(t, local, r.root+"/a/b/one").Confirm())
		r.expect(t, want...)
	})
	t.Run("a writer that has not confirmed", func(t *testing.T) {
		r, local := newRecorder(t)
		defer start(t, local, r.root+"/a/b/slow").Abort()
		r.calls = nil
		must(t, start(t, local, r.root+"/a/b/one").Confirm())
		r.expect(t, want...)
	})
	t.Run("removed and made again", func(t *testing.T) {
		r, local := newRecorder(t)
		must(t, os.MkdirAll(r.root+"/a/b", 0o700))
		for _, dir := range []string{r.root, r.root + "/a"} {
			must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Hour)))
		}
		must(t, start(t, local, r.root+"/a/b/one").Confirm())
		must(t, os.RemoveAll(r.root+"/a"))
		must(t, os.MkdirAll(r.root+"/a/b", 0o700))
		r.calls = nil
		must(t, start(t, local, r.root+"/a/b/two").Confirm())
		r.expect(t, want...)
	})
}

func TestOpenFilesShareOnlyASyncThatBeganAfterTheyWereCreated(t *testing.T) {
	r, local := newRecorder(t)
	first, second, third := start(t, local, r.root+"/1"), start(t, local, r.root+"/2"), start(t, local, r.root+"/3")
	var during Writer
	record := local.fake.syncDir
	local.fake.syncDir = func(path string) error {
		if during == nil {
			during = start(t, local, r.root+"/during")
		}
		return record(path)
	}
	must(t, first.Confirm())
	r.calls = nil
	must(t, second.Confirm())
	r.expect(t, "sync", "close")
	must(t, during.Confirm())
	r.expect(t, "sync", "close", "sync .")

	failing, doomed := start(t, local, r.root+"/failing"), start(t, local, r.root+"/doomed")
	r.failing = "sync ."
	for _, writer := range []Writer{failing, doomed} {
		if err := writer.Confirm(); !errors.Is(err, syscall.EIO) {
			t.Errorf("after a failed sync of its entry, Confirm = %v", err)
		}
	}
	must(t, start(t, local, r.root+"/later").Confirm())
	third.Abort()
	if len(local.fake.filling) > 0 {
		t.Errorf("directories with no open file are remembered: %v", local.fake.filling)
	}
}

func TestAnyFailedCallFailsConfirmForGood(t *testing.T) {
	for _, call := range []string{"write", "sync", "close", "sync ./a/b", "sync ./a", "sync ."} {
		t.Run(call, func(t *testing.T) {
			r, local := newRecorder(t)
			r.failing = call
			writer := start(t, local, r.root+"/a/b/one")
			for range 2 {
				if err := writer.Confirm(); !errors.Is(err, syscall.EIO) {
					t.Errorf("Confirm = %v, want EIO", err)
				}
			}
			writer.Abort()
			if _, err := os.Stat(r.root + "/a/b/one"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the failed file remains: %v", err)
			}
			r.calls = nil
			must(t, start(t, local, r.root+"/a/b/two").Confirm())
			if !slices.Contains(r.calls, call) {
				t.Errorf("the next file took %q for done: %q", call, r.calls)
			}
		})
	}
}

func TestOnlyAncestorsMayBeOutOfReach(t *testing.T) {
	for call, wantErr := range map[string]bool{"sync .": false, "sync ./a": true} {
		r, local := newRecorder(t)
		r.failing, r.failure = call, syscall.EACCES
		if err := start(t, local, r.root+"/a/one").Confirm(); (err != nil) != wantErr {
			t.Errorf("with %q denied, Confirm = %v", call, err)
		}
	}
}

func TestAbortedFileCannotBeConfirmed(t *testing.T) {
	r, local := newRecorder(t)
	writer := start(t, local, r.root+"/one")
	writer.Abort()
	if writer.Confirm() == nil {
		t.Error("Confirm succeeded after Abort")
	}
}

func TestMakeDirSyncsItsParents(t *testing.T) {
	r, local := newRecorder(t)
	must(t, local.MakeDir(t.Context(), r.root+"/a/b"))
	r.expect(t, "sync ./a", "sync .")
}

func TestLocationsAreTakenAsWritten(t *testing.T) {
	for _, prefix := range []string{"file://", "file:", ""} {
		path := filepath.Join(t.TempDir(), "a b%20c%zz?d#e", "file")
		must(t, start(t, Local{}, prefix+path).Confirm())
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
		if _, err := (Local{}).Create(t.Context(), prefix+path); !errors.Is(err, fs.ErrExist) {
			t.Errorf("second Create = %v", err)
		}
		reader, err := Local{}.Open(t.Context(), prefix+path)
		must(t, err)
		if data, _ := io.ReadAll(reader); string(data) != "x" {
			t.Errorf("read %q", data)
		}
		must(t, reader.Close())
		for range 2 {
			must(t, Local{}.Remove(t.Context(), prefix+path))
		}
		if _, err := (Local{}).Open(t.Context(), prefix+path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open after Remove = %v", err)
		}
	}
}

func TestForRefusesWhatItCannotPlace(t *testing.T) {
	for _, location := range []string{
		"s3://key:hunter2@bucket/x", "file://host/x", "hdfs://a/x", "abfss://container/x",
		"gs:///x", "abfss://c@a.net?hunter2/x", "relative/x", "",
	} {
		if _, err := (&Stores{}).For(location); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("For(%q) = %v", location, err)
		}
	}
}
