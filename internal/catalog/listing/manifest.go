package listing

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
)

// spec says how to encode the partition values of one spec.
type spec struct {
	schemaID int
	fields   []iceberg.NestedField
	types    string
	// global is set if an equality delete of this spec applies to every table partition.
	global bool
}

func specOf(meta table.Metadata, id int) *spec {
	found := meta.PartitionSpecByID(id)
	if found == nil {
		return &spec{}
	}
	fields := snapshot.PartitionFields(meta, id)
	return &spec{
		schemaID: snapshot.SchemaFor(meta, found).ID, fields: fields, global: found.IsUnpartitioned(),
		types: (&iceberg.StructType{FieldList: fields}).String(),
	}
}

// manifestKey is all that a manifest's listed form depends on.
type manifestKey struct {
	location, types string
	schemaID        int
	// After an upgrade to format version 3, the same manifest gains a first row id with the next snapshot.
	hasLineage bool
	firstRowID int64
}

func keyOf(meta table.Metadata, file iceberg.ManifestFile, of *spec) manifestKey {
	key := manifestKey{file.FilePath(), of.types, of.schemaID, meta.Version() >= 3, -1}
	if first := file.FirstRowID(); first != nil {
		key.firstRowID = *first
	}
	return key
}

// manifest holds the live entries of one manifest. It does not change once it is read.
type manifest struct {
	key manifestKey
	// files have no deletes. at finds them by path.
	files []dest.DataFile
	at    map[string]int
	// deletes holds the delete files by the data files that they may apply to.
	deletes map[scope][]deleteFile
}

// scope is one data file, or else one table partition, or else, if it is empty, the whole table.
type scope struct{ file, partition string }

func partitionOf(file control.File) scope {
	key := fmt.Append(nil, file.SpecID)
	for _, value := range file.Partition {
		key = fmt.Appendf(key, "/%t%x", value == nil, value)
	}
	return scope{partition: string(key)}
}

type deleteFile struct {
	control.File
	sequence   int64
	isEquality bool
	format     iceberg.FileFormat
	// lower and upper bound the paths in a position delete file. They are empty if they are unknown.
	lower, upper string
}

func readManifest(files iceio.IO, from iceberg.ManifestFile, key manifestKey, of *spec) (*manifest, error) {
	m := &manifest{key: key}
	isData := from.ManifestContent() == iceberg.ManifestContentData
	if isData {
		m.at = map[string]int{}
	} else {
		m.deletes = map[scope][]deleteFile{}
	}
	projection := iceberg.ManifestEntryProjection{IncludePruningStats: !isData}
	for entry, err := range iceberg.EntriesWithProjection(files, from, true, projection) {
		if err != nil {
			return nil, err
		}
		stored, sequence := entry.DataFile(), max(0, entry.SequenceNum())
		partition, known := snapshot.PartitionValues(stored, of.fields)
		if !known {
			return nil, fmt.Errorf("the partition values of %.300q do not fit its spec", stored.FilePath())
		}
		file := control.File{
			Path: stored.FilePath(), Content: control.ContentData, SchemaID: of.schemaID,
			SpecID: int(from.PartitionSpecID()), Partition: partition, Rows: stored.Count(),
			Bytes: stored.FileSizeBytes(),
		}
		if !isData {
			m.addDeletes(stored, deleteFile{File: file, sequence: sequence}, of)
			continue
		}
		data := dest.DataFile{File: file, Sequence: sequence}
		if key.hasLineage {
			data.Lineage = &control.Lineage{FirstRowID: stored.FirstRowID(), Sequence: sequence}
		}
		m.at[file.Path], m.files = len(m.files), append(m.files, data)
	}
	m.files = slices.Clip(m.files)
	return m, nil
}

func (m *manifest) addDeletes(stored iceberg.DataFile, file deleteFile, of *spec) {
	file.Content, file.ReferencedDataFile = control.ContentPositionDeletes, snapshot.Referenced(stored)
	file.isEquality, file.format = stored.ContentType() == iceberg.EntryContentEqDeletes, stored.FileFormat()
	if offset, size := stored.ContentOffset(), stored.ContentSizeInBytes(); offset != nil && size != nil {
		file.ContentOffset, file.ContentBytes = *offset, *size
	}
	var within scope
	switch {
	case file.ReferencedDataFile != "":
		within.file = file.ReferencedDataFile
	case !file.isEquality:
		file.lower, file.upper = snapshot.PathBounds(stored)
		within = partitionOf(file.File)
	case !of.global:
		within = partitionOf(file.File)
	}
	m.deletes[within] = append(m.deletes[within], file)
}

// appliesTo reports whether a delete file applies to a data file within its scope.
func (d deleteFile) appliesTo(file dest.DataFile) bool {
	if d.isEquality {
		return file.Sequence < d.sequence
	}
	// Unlike an equality delete, a position delete also applies to the files of its own commit.
	return file.Sequence <= d.sequence && d.lower <= file.Path && (d.upper == "" || file.Path <= d.upper)
}
