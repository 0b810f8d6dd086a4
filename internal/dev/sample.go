package dev

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/spec"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// Samples describes a stream of made-up clicks in a web shop.
type Samples struct {
	// Changes asks for Debezium's changes of the shop's customers instead.
	Changes bool
	// Readers are the topic's pipelines, whose keys the clicks' Kafka keys must agree with.
	Readers []spec.Pipeline
	// Seed decides everything but the timestamps, which are the time of sending.
	Seed uint64
	// Rate is in events per second. 0 is as fast as the broker takes them.
	Rate int
	// Count is 0 for no end.
	Count int64
}

// Produce sends sample events, and returns how many the broker has.
// If ctx ends first, it returns ctx's error.
func (b *Broker) Produce(ctx context.Context, topic string, samples Samples) (int64, error) {
	return b.produce(ctx, topic, kgo.StickyKeyPartitioner(nil), func(yield func(*kgo.Record, error) bool) {
		random := rand.New(rand.NewPCG(samples.Seed, 0))
		started, next := time.Now(), clicks{keyField(samples.Readers)}.next
		if samples.Changes {
			next = customers{}.next
		}
		for sent := int64(0); samples.Count == 0 || sent < samples.Count; sent++ {
			if samples.Rate > 0 {
				due := started.Add(time.Duration(float64(sent) / float64(samples.Rate) * float64(time.Second)))
				select {
				case <-time.After(time.Until(due)):
				case <-ctx.Done():
					return
				}
			}
			if !yield(next(random, sent+1, time.Now())) {
				return
			}
		}
	})
}

type click struct {
	ID         int64    `json:"id"`
	Time       string   `json:"ts"`
	UserID     int      `json:"user_id"`
	Action     string   `json:"action"`
	Page       string   `json:"page"`
	Country    string   `json:"country"`
	Device     device   `json:"device"`
	DurationMS int      `json:"duration_ms"`
	Amount     *float64 `json:"amount,omitempty"`
}

type device struct {
	OS     string `json:"os"`
	Mobile bool   `json:"mobile"`
}

var (
	countries = []string{"US", "US", "US", "DE", "DE", "GB", "IN", "IN", "BR", "JP", "FR", "NG", "CA"}
	devices   = []device{
		{"Android", true}, {"Android", true}, {"iOS", true}, {"iOS", true}, {"Windows", false},
		{"macOS", false}, {"Linux", false},
	}
	actions = []string{
		"view", "view", "view", "view", "view", "view", "review", "add_to_cart", "add_to_cart", "purchase",
	}
	// No price is whole, so the column is a double whichever record comes first.
	products = []struct {
		name  string
		price float64
	}{
		{"wool-socks", 12.5}, {"thermos", 24.95}, {"head-torch", 34.5}, {"snow-goggles", 59.99},
		{"ice-axe", 89.9}, {"snowshoes", 139.5}, {"down-jacket", 219.99}, {"tent", 349.95},
	}
)

const userField = "user_id"

// keyField returns the field that a tombstone's Kafka key would stand for, or "" if the tables disagree. A key of
// several columns takes no plain text, and a copy of the Kafka key agrees with any.
func keyField(readers []spec.Pipeline) string {
	var fields []string
	for _, reader := range readers {
		for _, p := range append(slices.Collect(maps.Values(reader.Overrides)), reader) {
			if _, copied := p.Columns.Copy[expr.Key]; len(p.Key) == 1 && p.DeletesByTombstone() && !copied {
				fields = append(fields, p.Key[0])
			}
		}
	}
	switch fields = spec.SortedSet(fields); len(fields) {
	case 0:
		return userField
	case 1:
		return fields[0]
	}
	return ""
}

// clicks makes records whose Kafka key is the text of a top-level field. They have none if there is no such field.
type clicks struct{ keyField string }

func (c clicks) next(random *rand.Rand, id int64, now time.Time) (*kgo.Record, error) {
	// The lower of two draws favours the first users and products, so that rankings have a shape.
	skewed := func(n int) int { return min(random.IntN(n), random.IntN(n)) }
	user, product := 1+skewed(5000), products[skewed(len(products))]
	event := click{
		ID:         id,
		Time:       now.UTC().Format(timeLayout),
		UserID:     user,
		Action:     actions[random.IntN(len(actions))],
		Page:       "/products/" + product.name,
		Country:    countries[user%len(countries)],
		Device:     devices[user%len(devices)],
		DurationMS: 200 + int(random.ExpFloat64()*4000),
	}
	if event.Action == "purchase" {
		event.Amount = &product.price
	}
	value, err := json.Marshal(event)
	if err != nil || c.keyField == userField {
		return &kgo.Record{Key: fmt.Append(nil, event.UserID), Value: value}, err
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(value, &fields)
	return &kgo.Record{Key: bytes.Trim(fields[c.keyField], `"`), Value: value}, err
}
