package control

// Unchanged is a worker's one answer to a round for all its topics that have nothing new. For each of them it stands
// for a report without records, whose ranges begin and end where those of the worker's last report of the topic ended.
type Unchanged struct {
	Header
	Sender
	Round string `json:"round"`
	// Except names the topics whose last report no longer holds. The worker reports those that it still reads.
	Except []string `json:"except,omitempty"`
	// Checksum covers the last reports of the other topics, so that a coordinator knows whether it has read them all.
	Checksum Checksum `json:"checksum"`
}

// Checksum identifies some of a worker's reports. It starts at 0, and takes them in the order of their topics' names.
type Checksum uint32

// Add takes in the next report.
func (c *Checksum) Add(sequence int64) { *c = (*c + Checksum(sequence)) * 16777619 }

// ReportAll answers an [Unchanged] whose checksum the coordinator cannot match. The worker then reports those topics.
type ReportAll struct {
	Header
	Tenure
	Answers Sender `json:"answers"`
}

func (*Unchanged) eventType() string { return "unchanged" }
func (*ReportAll) eventType() string { return "report_all" }
