package dev

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// customerIDs is how many customers the made-up database can have.
const customerIDs = 1000

type customer struct {
	ID      int    `json:"id"`
	Country string `json:"country"`
	Orders  int    `json:"orders"`
	Updated string `json:"updated_at"`
}

// change is Debezium's envelope for PostgreSQL, without schemas.
type change struct {
	Before *customer      `json:"before"`
	After  *customer      `json:"after"`
	Source map[string]any `json:"source"`
	Op     string         `json:"op"`
	TimeMs int64          `json:"ts_ms"`
}

// customers is a made-up database table.
type customers map[int]*customer

// next inserts, updates or deletes one customer, and returns that change.
func (table customers) next(random *rand.Rand, number int64, now time.Time) (*kgo.Record, error) {
	id := 1 + random.IntN(customerIDs)
	event := change{
		Before: table[id], Op: "c", TimeMs: now.UnixMilli(),
		After:  &customer{ID: id, Country: countries[id%len(countries)], Updated: now.UTC().Format(timeLayout)},
		Source: map[string]any{"connector": "postgresql", "schema": "public", "table": "customers", "lsn": number},
	}
	switch {
	case event.Before == nil:
	case random.IntN(10) == 0:
		event.Op, event.After = "d", nil
	default:
		event.Op, event.After.Orders = "u", event.Before.Orders+1
	}
	table[id] = event.After
	value, err := json.Marshal(event)
	return &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: value}, err
}
