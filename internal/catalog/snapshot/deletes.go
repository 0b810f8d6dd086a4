package snapshot

import (
	"fmt"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/posdelete"
)

// DeleteID identifies a delete file. A path alone does not, since a Puffin file holds the vectors of many data files.
type DeleteID struct{ Path, Referenced string }

// IDOf returns the identity of a listed delete file.
func IDOf(deletes control.File) DeleteID { return DeleteID{deletes.Path, deletes.ReferencedDataFile} }

// PathBounds returns the bounds of the paths in a position delete file. A bound is empty if it is unknown.
func PathBounds(deletes iceberg.DataFile) (lower, upper string) {
	const id = posdelete.FilePathFieldID
	return string(deletes.LowerBoundValues()[id]), string(deletes.UpperBoundValues()[id])
}

// Referenced returns the one data file that position deletes refer to, or "" if there may be several. On format version
// 2, most engines show it only by equal bounds.
func Referenced(file iceberg.DataFile) string {
	if file.ContentType() != iceberg.EntryContentPosDeletes {
		return ""
	}
	if named := file.ReferencedDataFile(); named != nil {
		return *named
	}
	if lower, upper := PathBounds(file); lower == upper {
		return lower
	}
	return ""
}

// Outdated returns the data files whose present delete files leave the table: those that are removed, and those that
// get a new delete file.
func (d Draft) Outdated() map[string]bool {
	outdated := make(map[string]bool, len(d.Removed)+len(d.Deletes))
	maps.Copy(outdated, d.Removed)
	for _, deletes := range d.Deletes {
		outdated[Referenced(deletes)] = true
	}
	return outdated
}

// checkDeletes refuses delete files that would make the table invalid.
func (d Draft) checkDeletes(formatVersion int) error {
	format := iceberg.ParquetFile
	if formatVersion >= 3 {
		format = iceberg.PuffinFile
	}
	seen := make(map[string]bool, len(d.Deletes))
	for _, deletes := range d.Deletes {
		dataFile := Referenced(deletes)
		switch {
		case formatVersion < 2 || deletes.FileFormat() != format:
			return fmt.Errorf("a table of format version %d takes no new delete file in the format %s, such as %.300q",
				formatVersion, deletes.FileFormat(), deletes.FilePath())
		case dataFile == "":
			return fmt.Errorf("the delete file %.300q does not refer to one data file", deletes.FilePath())
		case seen[dataFile]:
			return fmt.Errorf("the data file %.300q would get two delete files", dataFile)
		case d.Removed[dataFile]:
			return fmt.Errorf("the data file %.300q would get a delete file and be removed", dataFile)
		}
		seen[dataFile] = true
	}
	return nil
}
