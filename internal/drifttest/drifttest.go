// Package drifttest makes seeded samples of JSON events whose types and keys drift, and checks that a table's rows have
// kept every value. Only tests import it.
package drifttest

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Sample is a topic's records, in order.
type Sample struct {
	Name    string
	Records []string
	// StatusAt has the paths at which the records give an HTTP status, and Failures counts the 500s there.
	StatusAt [][]string
	Failures int
}

// Samples returns n records in each of the shapes.
func Samples(seed uint64, n int) []Sample {
	return []Sample{
		generate("otlp", seed, n, (*source).otlp,
			[]string{"resourceSpans", "scopeSpans", "spans", "attributes", "value", "intValue"},
			[]string{"resourceLogs", "scopeLogs", "logRecords", "attributes", "value", "intValue"}),
		generate("otel_flat", seed, n, (*source).flatOtel,
			[]string{"attributes", "http.status_code"}, []string{"attributes", "http.response.status_code"}),
		generate("cloudtrail", seed, n, (*source).cloudTrail, []string{"additionalEventData", "httpStatusCode"}),
		generate("segment", seed, n, (*source).segment, []string{"properties", "status"}),
	}
}

func generate(name string, seed uint64, n int, event func(*source) object, statusAt ...[]string) Sample {
	s := &source{Rand: rand.New(rand.NewPCG(seed, uint64(len(name)))), now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
	sample := Sample{Name: name, StatusAt: statusAt}
	for i := range n {
		s.progress, s.now = float64(i)/float64(n), s.now.Add(time.Duration(s.IntN(3e6))*time.Millisecond)
		s.index = i
		text, err := json.Marshal(event(s))
		if err != nil {
			panic(err)
		}
		sample.Records = append(sample.Records, string(text))
	}
	sample.Failures = s.failures
	return sample
}

type (
	object = map[string]any
	list   = []any
)

// source is the state of one sample.
type source struct {
	*rand.Rand
	now time.Time
	// index numbers the record at hand, and progress goes from 0 to 1 over the sample.
	index    int
	progress float64
	failures int
}

func (s *source) chance(p float64) bool { return s.Float64() < p }

// rolledOut says whether a producer has a change that begins to roll out at some progress.
func (s *source) rolledOut(from float64) bool { return s.chance((s.progress - from) * 4) }

func (s *source) oneOf(values ...any) any { return values[s.IntN(len(values))] }

func (s *source) word(words ...string) string { return words[s.IntN(len(words))] }

// maybe sets a key with probability p.
func (s *source) maybe(p float64, in object, key string, value any) {
	if s.chance(p) {
		in[key] = value
	}
}

// some returns an object with one to most entries.
func (s *source) some(most int, entry func() (string, any)) object {
	entries := object{}
	for range 1 + s.IntN(most) {
		key, value := entry()
		entries[key] = value
	}
	return entries
}

func (s *source) letters(alphabet string, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[s.IntN(len(alphabet))]
	}
	return string(text)
}

func (s *source) hex(n int) string { return s.letters("0123456789abcdef", n) }

func (s *source) token(n int) string {
	return s.letters("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", n)
}

func (s *source) uuid() string {
	return fmt.Sprintf("%s-%s-4%s-a%s-%s", s.hex(8), s.hex(4), s.hex(3), s.hex(3), s.hex(12))
}

func (s *source) ip() string { return fmt.Sprintf("198.51.100.%d", s.IntN(256)) }

func (s *source) timestamp() string { return s.now.Format(time.RFC3339Nano) }

// label is a key that somebody made up. A few are popular, and most are rare.
func (s *source) label() string {
	skewed := func(words ...string) string { return words[int(math.Pow(s.Float64(), 2)*float64(len(words)))] }
	return skewed("team", "cost", "app", "data", "build", "Team", "billing", "backup", "legacy", "patch", "audit",
		"pilot", "promo", "churn", "survey", "partner", "trial", "mobile", "search", "export") +
		skewed("_", "-", ":", " ", ".") +
		skewed("name", "owner", "center", "tier", "group", "class", "Name", "stage", "policy", "window", "cohort",
			"source", "variant", "region", "level", "note", "score", "ticket", "wave", "flag")
}

// amount is a price as JavaScript writes it: without a fraction if it is whole, as all the early ones are.
func (s *source) amount() float64 {
	if s.rolledOut(0.1) && s.chance(0.7) {
		return float64(s.IntN(20_000)) / 100
	}
	return float64(s.IntN(200))
}

// status returns an HTTP status, which the caller must put at one of the sample's StatusAt.
func (s *source) status() int {
	if s.chance(0.12) {
		s.failures++
		return 500
	}
	return []int{200, 200, 200, 201, 204, 302, 404, 503}[s.IntN(8)]
}

// spelled returns a number, or its text from the producers that have a change.
func (s *source) spelled(number int, from float64) any {
	if s.rolledOut(from) && s.chance(0.5) {
		return fmt.Sprint(number)
	}
	return number
}
