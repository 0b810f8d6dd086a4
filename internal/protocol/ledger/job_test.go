package ledger

import (
	"strconv"
	"testing"

	"github.com/icefence/icefence/control"
)

func TestAJobMatchesItsGoldenFile(t *testing.T) {
	change := control.TypeChange{Column: "price", To: "double", Source: control.Guessed}
	retype := &control.Retype{Changes: []control.TypeChange{change}, SchemaID: 2, Replaces: map[int]int{9: 3}}
	state := State{
		Epoch: 7, Job: &Job{ID: "j2", Retype: retype}, EndedJob: &EndedJob{ID: "j1", Redriven: 4, Error: "why"},
		Widenings: []Widening{{TypeChange: change, Refusal: "too large", Bytes: 1 << 40}},
		Topics:    map[string]Topic{"orders": {Ledger: control.Offsets{0: 30}, Redrives: 2}},
	}
	same(t, golden(t, "state-job.json"), state.Encode())
	decoded, err := Decode(golden(t, "state-job.json"))
	same(t, nil, err)
	same(t, state, decoded)
}

func TestAFullListOfWideningsForgetsARefusalFirst(t *testing.T) {
	change := func(i int) control.TypeChange { return control.TypeChange{Column: strconv.Itoa(i)} }
	var state State
	for i := range MaxWidenings {
		state.SetWidening(Widening{TypeChange: change(i)})
	}
	state.SetWidening(Widening{TypeChange: change(5), Refusal: "lossy"})
	earlier := state
	state.SetWidening(Widening{TypeChange: change(-1)})
	state.SetWidening(Widening{TypeChange: change(-2)})
	same(t, []bool{true, false, true, false}, []bool{
		state.HasWidening(change(0)), state.HasWidening(change(5)),
		state.HasWidening(change(-1)), state.HasWidening(change(-2)),
	})
	same(t, true, earlier.HasWidening(change(5)))
}
