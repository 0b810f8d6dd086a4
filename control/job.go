package control

import "strings"

// The features that a retype and a redrive require: of the workers that get their tasks, and of a coordinator whose
// table has such a job.
const (
	FeatureRetype  = "retype"
	FeatureRedrive = "redrive"
)

// TypeSource says who chose a column's type.
type TypeSource string

// The sources.
const (
	// Guessed types were inferred from values.
	Guessed TypeSource = "guessed"
	// Declared types come from the records' own schemas.
	Declared TypeSource = "declared"
	// Stated types were chosen by a user, and never change unasked.
	Stated TypeSource = "stated"
)

// TypeChange asks for a column to get another type.
type TypeChange struct {
	// Column is Iceberg's full name, such as "items.element.price".
	Column string `json:"column"`
	// To is written as in `columns.types`. In a widening to a map, the values may get a wider type than To gives them.
	To string `json:"to"`
	// Unit is the unit of numbers that become times, as in `columns.units`.
	Unit   string     `json:"unit,omitempty"`
	Source TypeSource `json:"source"`
}

// TooLong reports whether a coordinator refuses the change for the size of its text, which every snapshot may repeat.
func (c TypeChange) TooLong() bool { return len(c.Column)+len(c.To)+len(c.Unit) > 4096 }

// Covers reports whether a column is the changed one, or lies inside it.
func (c TypeChange) Covers(column string) bool { return strings.HasPrefix(column+".", c.Column+".") }

// Retype is a change of columns' types that needs the table's files rewritten. Each changed column gets a new field,
// which files hold beside the old one until the table's schema swaps the two.
type Retype struct {
	Changes []TypeChange `json:"changes"`
	// SchemaID is the schema that the changes were made to.
	SchemaID int `json:"schema_id"`
	// Replaces maps the id of each new field of a struct to the id of the field whose place it takes.
	Replaces map[int]int `json:"replaces"`
}

// Redrive has a dead-letter table's records run through their pipelines again.
type Redrive struct {
	// Topics is only set in a task. Dead letters of any other topic stay.
	Topics map[string]Passed `json:"topics,omitempty"`
}

// Passed is the records of a topic that will not be read again, unless an operator moves the topic.
type Passed struct {
	Generation int64   `json:"generation"`
	Below      Offsets `json:"below"`
}

// Redriven is what a redrive's task made of the dead letters in its inputs.
type Redriven struct {
	// Letters counts the dead letters that leave.
	Letters int64           `json:"letters,omitempty"`
	Topics  []RedrivenTopic `json:"topics,omitempty"`
	Stayed  []Stayed        `json:"stayed,omitempty"`
}

// RedrivenTopic holds the new rows of one topic. Its fields are as in a [Report], and each of Tables has RedrivenOnto.
type RedrivenTopic struct {
	Topic     string                  `json:"topic"`
	Routing   string                  `json:"routing,omitempty"`
	Tables    []TableFiles            `json:"tables"`
	Widenings map[string][]TypeChange `json:"widenings,omitempty"`
}

// RedriveBase is a table's progress in a topic at the time when a redrive found that the table lacked some records.
type RedriveBase struct {
	Generation int64 `json:"generation"`
	Redrives   int64 `json:"redrives"`
}

// Stayed counts the dead letters that a redrive left, for one cause. It holds no value of a record.
type Stayed struct {
	// Table is empty for records that have no table.
	Table string `json:"table,omitempty"`
	// Reason is a dead letter's reason as of now, or says why the record was not tried, as "redacted" does.
	Reason string `json:"reason"`
	Column string `json:"column,omitempty"`
	Count  int64  `json:"count"`
}

// JobRequest asks the coordinator for a retype or a redrive. A table has one such job at a time, and stores it, so the
// job goes on under any later leader. [JobStatus] events answer the request. The sender repeats it to each new leader,
// and it still counts once.
type JobRequest struct {
	Header
	// ID is chosen by the sender. To follow or cancel a job, give that job's id.
	ID    string `json:"id"`
	Table string `json:"table"`
	// At most one of Retype, Redrive and Cancel is set. A cancelled redrive may leave some records both as rows and as
	// dead letters, until the next redrive.
	Retype  *TypeChange `json:"retype,omitempty"`
	Redrive *Redrive    `json:"redrive,omitempty"`
	Cancel  bool        `json:"cancel,omitempty"`
	// Worker names a process that does the job's tasks if no worker of the group can.
	Worker string `json:"worker,omitempty"`
}

// JobStatus says how far a job has come. Every job's end is announced, also that of a widening nobody asked for.
type JobStatus struct {
	Header
	Tenure
	ID    string `json:"id"`
	Table string `json:"table"`
	JobProgress
	// Done is set once the job has ended, or was refused. Error is then empty if it succeeded.
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}

// JobProgress is what is known of a job. A new leader counts BytesDone and Stayed from zero.
type JobProgress struct {
	// BytesDone and BytesLeft measure the files that the job has read, and must still read.
	BytesDone int64 `json:"bytes_done,omitempty"`
	BytesLeft int64 `json:"bytes_left,omitempty"`
	// Redriven counts the dead letters that have left.
	Redriven int64    `json:"redriven,omitempty"`
	Stayed   []Stayed `json:"stayed,omitempty"`
	// Problem says what holds the job up. The job is tried again.
	Problem string `json:"problem,omitempty"`
}

func (*JobRequest) eventType() string { return "job" }
func (*JobStatus) eventType() string  { return "job_status" }
