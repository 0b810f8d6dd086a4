package order

import (
	"cmp"
	"container/heap"
	"strings"
	"time"
)

// Agenda holds a time for each of some names, so that the due ones are found without a look at the others. The zero
// Agenda is empty.
type Agenda struct{ heap agendaHeap }

// Set gives the name that time, in place of any other.
func (a *Agenda) Set(name string, at time.Time) {
	i, listed := a.heap.index[name]
	if !listed {
		heap.Push(&a.heap, appointment{name, at})
	} else if !a.heap.entries[i].at.Equal(at) {
		a.heap.entries[i].at = at
		heap.Fix(&a.heap, i)
	}
}

// Remove takes the name off the agenda, if it is there.
func (a *Agenda) Remove(name string) {
	if i, listed := a.heap.index[name]; listed {
		heap.Remove(&a.heap, i)
	}
}

// At returns the name's time, if it has one.
func (a *Agenda) At(name string) (at time.Time, listed bool) {
	if i, listed := a.heap.index[name]; listed {
		return a.heap.entries[i].at, true
	}
	return time.Time{}, false
}

// Take removes and returns the earliest name whose time is not after now. Of equal times, the lower name goes first.
func (a *Agenda) Take(now time.Time) (name string, due bool) {
	if len(a.heap.entries) == 0 || a.heap.entries[0].at.After(now) {
		return "", false
	}
	name = a.heap.entries[0].name
	heap.Pop(&a.heap)
	return name, true
}

type appointment struct {
	name string
	at   time.Time
}

type agendaHeap struct {
	entries []appointment
	// index holds each name's place in entries.
	index map[string]int
}

func (h *agendaHeap) Len() int { return len(h.entries) }

func (h *agendaHeap) Less(i, j int) bool {
	a, b := h.entries[i], h.entries[j]
	return cmp.Or(a.at.Compare(b.at), strings.Compare(a.name, b.name)) < 0
}

func (h *agendaHeap) Swap(i, j int) {
	h.entries[i], h.entries[j] = h.entries[j], h.entries[i]
	h.index[h.entries[i].name], h.index[h.entries[j].name] = i, j
}

func (h *agendaHeap) Push(entry any) {
	if h.index == nil {
		h.index = map[string]int{}
	}
	added, _ := entry.(appointment)
	h.index[added.name], h.entries = len(h.entries), append(h.entries, added)
}

func (h *agendaHeap) Pop() any {
	last := len(h.entries) - 1
	delete(h.index, h.entries[last].name)
	h.entries = h.entries[:last]
	return nil
}
