package output

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
)

// clickEvents returns the same JSON events of about 520 bytes each time.
func clickEvents(count int) (events []string) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = byte('a' + random.IntN(26))
		}
		return string(letters)
	}
	oneOf := func(size int, makeOne func() string) func() string {
		choices := make([]string, size)
		for i := range choices {
			choices[i] = strconv.Quote(makeOne())
		}
		return func() string { return choices[random.IntN(size)] }
	}
	url := oneOf(min(count, 50_000), func() string {
		return fmt.Sprintf("https://shop.example.com/%s/%s?item=%d", word(8), word(12), random.IntN(50_000))
	})
	agent := oneOf(200, func() string {
		return fmt.Sprintf("Mozilla/5.0 (%s; %s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36",
			word(9), word(12))
	})
	words := func(size, length int) func() string { return oneOf(size, func() string { return word(length) }) }
	kind, country, city, tag := words(8, 7), words(50, 2), words(1000, 8), words(8, 5)

	for seq := range count {
		referrer, tags := "null", make([]string, random.IntN(5))
		if random.IntN(2) == 0 {
			referrer = url()
		}
		for i := range tags {
			tags[i] = tag()
		}
		at := time.UnixMilli(1_767_225_600_000 + int64(seq*37+random.IntN(1000))).UTC()
		events = append(events,
			fmt.Sprintf(`{"seq":%d,"event_id":"%08x-%04x-4%03x-%04x-%012x","ts":%q,"user_id":%d,"session_id":"%016x",`+
				`"event_type":%s,"url":%s,"referrer":%s,"country":%s,"user_agent":%s,"price":%.2f,"quantity":%d,`+
				`"is_mobile":%t,`+
				`"geo":{"lat":%.5f,"lon":%.5f,"city":%s},"tags":[%s]}`,
				seq, random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<16), random.Uint64()>>16,
				at.Format("2006-01-02T15:04:05.000Z"), random.IntN(1e6), random.Uint64(), kind(), url(), referrer,
				country(), agent(),
				random.Float64()*1000, 1+random.IntN(9), random.IntN(5) < 3, random.Float64()*180-90,
				random.Float64()*360-180, city(),
				strings.Join(tags, ",")))
	}
	return events
}

// BenchmarkRescue measures records of which none, or each, has a value that is rescued, in a table that has some.
func BenchmarkRescue(b *testing.B) {
	events := clickEvents(20_000)
	for name, quantity := range map[string]string{"none": `"quantity":`, "each": `"quantity":"n/a","units":`} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			r.store.forgetful = true
			r.write(append(events[:1000:1000], `{"quantity":"n/a","units":1}`)...)
			r.flush()
			batch := r.batch(events...)
			for i, event := range events {
				batch.Records[i].Value = []byte(strings.Replace(event, `"quantity":`, quantity, 1))
			}
			for b.Loop() {
				r.writeBatch(batch)
				r.flush()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/record")
		})
	}
}

// BenchmarkJSONToParquet measures a round of 400,000 records, from their bytes to a store that discards them.
func BenchmarkJSONToParquet(b *testing.B) {
	events := clickEvents(400_000)
	for _, c := range []struct {
		name   string
		change func(*spec.Deployment)
	}{
		{"plain", partitionBy()}, {"partitioned", partitionBy("day", "ts", "bucket[16]", "user_id")},
		{"keyed", keyedBy("user_id")},
		{"shaped", withColumns(spec.Columns{Rename: texts{"geo.city": "town"}})},
		{"filtered", rule(func(p *spec.Pipeline) { p.DropIf = `value.quantity > 9` })},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, c.change)
			r.store.forgetful = true
			r.write(events[:1000]...)
			r.flush()
			records := r.batch(events...).Records
			var written int64
			for b.Loop() {
				for batch := range slices.Chunk(records, 2000) {
					r.writeBatch(pipeline.Batch{Topic: "t", Records: batch})
				}
				written = r.flush().Tables[0].Bytes
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
			b.ReportMetric(float64(written)/float64(len(records)), "B/row")
		})
	}
}
