package snapshot

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/avro/ocf"
)

// A manifest list is an Avro file, whose header has a map that readers ignore if they do not know its keys. What is
// stored there lives exactly as long as the snapshot, whichever engine expires snapshots or removes orphans.

const avroMagic = "Obj\x01"

// withHeader adds entries to the header of an Avro file. iceberg-go's writer takes none.
func withHeader(file []byte, entries map[string]string) []byte {
	count, size := binary.Varint(file[len(avroMagic):])
	out := binary.AppendVarint([]byte(avroMagic), count+int64(len(entries)))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		for _, text := range []string{key, entries[key]} {
			out = append(binary.AppendVarint(out, int64(len(text))), text...)
		}
	}
	return append(out, file[len(avroMagic)+size:]...)
}

// Header returns the header of a manifest list.
func Header(list []byte) (map[string][]byte, error) {
	reader, err := ocf.NewReader(bytes.NewReader(list))
	if err != nil {
		return nil, err
	}
	return reader.Metadata(), reader.Close()
}
