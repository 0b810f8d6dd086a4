package output

import "time"

const (
	// boundLeafBytes is about what a decoder's plans and the table's format take for each column.
	boundLeafBytes = 4 << 10
	// unbindAfter is how long a table keeps those after its last record, if memory is short. Building them again takes
	// a fraction of a millisecond.
	unbindAfter = 10 * time.Second
)

// unbindIdle frees the plans of idle tables, once all plans together take more than an eighth of `memory`. It looks
// twice in each unbindAfter.
func (w *Writer) unbindIdle() {
	now := w.now()
	if now.Before(w.unbindAt) {
		return
	}
	w.unbindAt = now.Add(unbindAfter / 2)
	var idle []*stage
	var leaves int64
	for _, t := range w.topics {
		for _, d := range t.decoders {
			for _, s := range d.stages {
				switch {
				case s.bound != nil:
					leaves += int64(len(s.Layout().Leaves))
				case s.table.format != nil && !s.KeyFile:
					// The table had rows when its stage was unbound.
					leaves += int64(len(s.table.format.Layout.Leaves))
				default:
					continue
				}
				if now.Sub(s.visitedAt) >= unbindAfter {
					idle = append(idle, s)
				}
			}
		}
	}
	if leaves*boundLeafBytes <= w.cfg.Memory/8 {
		return
	}
	for _, s := range idle {
		s.Unbind()
		s.charge(0)
		s.bound = nil
		if s.table.files == nil {
			s.table.format = nil
		}
	}
}
