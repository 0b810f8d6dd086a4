package keyindex

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"math"
	"slices"
)

const (
	// version covers the state, the runs, and what callers hash. An index of any other version is discarded.
	version   = 1
	stateName = "state"
	// maxLastFile leaves room for the files of any one task, so that file numbers never wrap around.
	maxLastFile = math.MaxUint32 / 2
)

// state lists an index's runs. It is stored as JSON, followed by a checksum.
type state struct {
	Version int `json:"version"`
	// Meaning is the caller's description of all that entries depend on, besides their files.
	Meaning string `json:"meaning"`
	// Files holds, by id, the numbers of the files that have an entry in Runs for each of their rows.
	Files    map[string]uint32 `json:"files"`
	LastFile uint32            `json:"last_file"`
	// Topics holds the entries' topics by number. The first is that of rows without an origin.
	Topics []string `json:"topics"`
	Runs   []*run   `json:"runs"`
}

func newState(meaning string) state {
	return state{Version: version, Meaning: meaning, Files: map[string]uint32{}, Topics: []string{""}}
}

func (s *state) serves(meaning string) bool {
	return s.Version == version && s.Meaning == meaning && s.LastFile < maxLastFile
}

func (s *state) encode() ([]byte, error) {
	data, err := json.Marshal(s)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)), err
}

func (s *state) save(dir *directory) error {
	const newName = stateName + ".new"
	data, err := s.encode()
	if err == nil {
		err = dir.WriteFile(newName, data, fileMode)
	}
	if err == nil {
		err = dir.Rename(newName, stateName)
	}
	return dir.explain(err)
}

func decodeState(data []byte) (s state, ok bool) {
	end := len(data) - checksumBytes
	ok = end >= 0 && crc32.Checksum(data[:end], castagnoli) == binary.BigEndian.Uint32(data[end:]) &&
		json.Unmarshal(data[:end], &s) == nil
	return s, ok && s.Files != nil && !slices.Contains(s.Runs, nil)
}

// loadState returns the stored state if it serves, and otherwise an empty one. It removes every other file.
func loadState(dir *directory, meaning string) (state, error) {
	data, err := dir.ReadFile(stateName)
	s, ok := decodeState(data)
	keep := map[string]bool{}
	if err == nil && ok && s.serves(meaning) {
		keep[stateName] = true
	} else {
		s = newState(meaning)
	}
	for _, r := range s.Runs {
		keep[r.name()] = true
	}
	files, err := fs.ReadDir(dir.FS(), ".")
	for _, file := range files {
		if !keep[file.Name()] {
			err = errors.Join(err, dir.RemoveAll(file.Name()))
		}
	}
	return s, dir.explain(err)
}
