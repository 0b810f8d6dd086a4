package order

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestAnAgendaGivesTheEarliestDueName(t *testing.T) {
	random, times := rand.New(rand.NewPCG(1, 1)), map[string]time.Time{}
	var agenda Agenda
	for range 5000 {
		name, at := fmt.Sprint(random.IntN(40)), time.Unix(random.Int64N(20), 0)
		switch random.IntN(4) {
		case 0:
			agenda.Remove(name)
			delete(times, name)
		case 1:
			want := ""
			for other, due := range Of(times) {
				if !due.After(at) && (want == "" || due.Before(times[want])) {
					want = other
				}
			}
			if got, due := agenda.Take(at); got != want || due != (want != "") {
				t.Fatalf("took %q at %v, want %q of %v", got, at, want, times)
			}
			delete(times, want)
		default:
			agenda.Set(name, at)
			times[name] = at
		}
		if got, listed := agenda.At(name); !got.Equal(times[name]) || listed == got.IsZero() {
			t.Fatalf("%s is at %v, want %v", name, got, times[name])
		}
	}
}
