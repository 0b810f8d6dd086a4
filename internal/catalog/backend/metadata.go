package backend

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/icefence/icefence/internal/catalog/fileio"
)

func readMetadata(ctx context.Context, stores fileio.Stores, location string, wanted extent) (Table, error) {
	text, err := readText(ctx, stores, location)
	if err == nil {
		text, err = wanted.trim(text)
	}
	if err != nil {
		return Table{}, err
	}
	meta, err := table.ParseMetadataBytes(text)
	if err != nil {
		return Table{}, err
	}
	return tableOf(meta, text, location)
}

// ReadVersion reads an earlier metadata file of the table.
func (t Table) ReadVersion(ctx context.Context, location string) (table.Metadata, error) {
	earlier, err := readMetadata(ctx, t.Stores, location, wholeHistory)
	return earlier.Metadata, err
}

// tableOf builds a Table from metadata and the JSON that it was parsed from. If the JSON lacks the history, the history
// is not kept verbatim.
func tableOf(meta table.Metadata, text []byte, location string) (Table, error) {
	fixed, err := withExactDefaults(meta, text)
	written := sync.OnceValues(func() (*verbatim, error) { return verbatimOf(meta, text) })
	return Table{Metadata: fixed, Location: location, Bytes: int64(len(text)), verbatim: written}, err
}

// readText detects compression by the first bytes, since writers name compressed files in several ways.
func readText(ctx context.Context, stores fileio.Stores, location string) ([]byte, error) {
	file, err := stores.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(file)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(text, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(unzipped)
	case bytes.HasPrefix(text, []byte("\x28\xb5\x2f\xfd")):
		unzipped, err := zstd.NewReader(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		defer unzipped.Close()
		return io.ReadAll(unzipped)
	}
	return text, nil
}

// writeMetadata writes the metadata file that follows previous, which is empty for a new table. text is meta's JSON.
func writeMetadata(
	ctx context.Context, stores fileio.Stores, meta table.Metadata, text []byte, previous string,
) (string, error) {
	number := 0
	prefix, _, _ := strings.Cut(path.Base(previous), "-")
	if last, err := strconv.Atoi(prefix); err == nil {
		number = last + 1
	}
	suffix, encode := ".metadata.json", func(out io.Writer) error {
		_, err := out.Write(text)
		return err
	}
	if strings.EqualFold(meta.Properties()[table.MetadataCompressionKey], table.MetadataCompressionCodecGzip) {
		suffix, encode = ".gz.metadata.json", func(out io.Writer) error {
			zipper := gzip.NewWriter(out)
			_, err := zipper.Write(text)
			return errors.Join(err, zipper.Close())
		}
	}
	location := fmt.Sprintf("%s/%05d-%s%s", fileio.MetadataLocation(meta), number, uuid.New(), suffix)
	_, err := stores.Write(ctx, location, encode)
	return location, err
}

// encodeMetadata calls the metadata's encoder directly, which saves [json.Marshal]'s pass over the result.
func encodeMetadata(meta table.Metadata) ([]byte, error) {
	if own, ok := meta.(json.Marshaler); ok {
		return own.MarshalJSON()
	}
	return json.Marshal(meta)
}

// expiredMetadata lists the files that a commit pushed out of the metadata log, if the table wants them deleted.
func expiredMetadata(before, after table.Metadata) []string {
	const key, byDefault = table.MetadataDeleteAfterCommitEnabledKey, table.MetadataDeleteAfterCommitEnabledDefault
	if !after.Properties().GetBool(key, byDefault) {
		return nil
	}
	kept := map[string]bool{}
	for entry := range after.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	var expired []string
	for entry := range before.PreviousFiles() {
		if !kept[entry.MetadataFile] {
			expired = append(expired, entry.MetadataFile)
		}
	}
	return expired
}
