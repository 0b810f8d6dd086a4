package ledger

import (
	"fmt"

	"github.com/icefence/icefence/control"
)

// Job is a table's retype or redrive. Exactly one of the two is set. A stored Job is never modified in place.
type Job struct {
	ID      string           `json:"id"`
	Retype  *control.Retype  `json:"retype,omitempty"`
	Redrive *control.Redrive `json:"redrive,omitempty"`
	// Redriven counts the dead letters that have left so far.
	Redriven int64 `json:"redriven,omitempty"`
}

// Feature returns what a release must know to go on with the job.
func (j *Job) Feature() string {
	if j.Retype != nil {
		return control.FeatureRetype
	}
	return control.FeatureRedrive
}

// EndedJob is how a table's last job ended, so that a request which is repeated afterwards counts once.
type EndedJob struct {
	ID       string `json:"id"`
	Redriven int64  `json:"redriven,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Prepared is what a table makes of some changes of type.
type Prepared struct {
	// Retype holds those of the changes that can be made together, as they were given. It is nil if there is none.
	Retype *control.Retype
	// Bytes is the size of the files that Retype must rewrite.
	Bytes int64
	// Refused says why each of some changes can never be made. A change that is neither refused nor in Retype is not
	// needed, or must wait for Retype.
	Refused map[control.TypeChange]string
}

// JobPlanRequest says which tasks are wanted of a job.
type JobPlanRequest struct {
	Job Job
	// Tasks is the most tasks to plan.
	Tasks int
	// Skip holds the paths of the files that tasks are working on, or that a redrive has read.
	Skip []string
	// Sequence is the [JobPlan.Sequence] of a redrive's first plan, or 0 in that plan. The group's own files with a
	// later sequence number hold new dead letters or those that stayed, and are left alone.
	Sequence int64
}

// JobPlan is a job's next tasks. Their IDs are empty, and so are a redrive's topics.
type JobPlan struct {
	Tasks []control.RewriteTask
	// Bytes is the size of all the files that still need a task, those of Tasks included.
	Bytes int64
	// Sequence is set for a redrive. It is the table's sequence number plus one or, in format version 1, a time.
	Sequence int64
}

// RetypeStep begins or finishes a retype. Beginning reserves the new field ids, and leaves the current schema as it is.
// Finishing swaps the new fields for the old ones.
type RetypeStep struct {
	control.Retype
	Finish bool
}

// How a table refuses a retype's plans and commits. Any other [Refusal] of a plan ends the retype.
const (
	// ErrRetypeOutdated says that the retype must be prepared again.
	ErrRetypeOutdated Refusal = "the table's columns have changed since the retype was prepared"
	// ErrUnconverted refuses to finish a retype.
	ErrUnconverted Refusal = "a data file does not have the new columns yet"
)

// ConversionNeededError is how a table refuses reported files that hold a column which a retype has replaced.
type ConversionNeededError struct {
	// SchemaIDs names all the table's schemas that have such a column.
	SchemaIDs []int
}

func (e *ConversionNeededError) Error() string {
	return fmt.Sprintf("files of the schemas %v must be converted first", e.SchemaIDs)
}

func (*ConversionNeededError) Unwrap() error { return ErrRefused }
