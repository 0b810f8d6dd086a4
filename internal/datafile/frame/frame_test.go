package frame

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var reader, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))

func check(t *testing.T, e *Encoder, page []byte, hint Hint) (size int) {
	t.Helper()
	frame := e.Encode(page, hint)
	if got, err := reader.DecodeAll(frame, nil); err != nil || !bytes.Equal(got, page) {
		t.Fatalf("%d bytes with the hint %v came back as %d: %v", len(page), hint, len(got), err)
	}
	return len(frame)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Copies are rare or common, near or far, and of any length. The hints are right, or wrong in part, or wholly wrong.
func TestFramesHoldTheirPages(t *testing.T) {
	var e Encoder
	for seed := range 1500 {
		random := rand.New(rand.NewPCG(uint64(seed), 2))
		hint := Hint{
			Start:  pick(random, 0, 0, 7, 3000, 70_000),
			Stride: pick(random, 8, 1+seed%70, 1+seed), Doubles: seed%3 == 0,
		}
		if hint.Doubles {
			hint.Stride = 8
		}
		page := make([]byte, 1+random.IntN(pick(random, 40, 5000, 5000, 3*blockBytes)))
		symbols, copies := pick(random, 1, 16, 256, 256), pick(random, 1, 1, 0.9, 0.1, 0.001)
		for i := range page {
			page[i] = byte(random.IntN(symbols))
		}
		shortest, reach := random.IntN(9), pick(random, 1, 20, 1<<20)
		for n, end := 1, hint.Start+2*hint.Stride; end <= len(page); n, end = n+1, end+hint.Stride {
			length := min(shortest+random.IntN(1+seed%4), hint.Stride)
			switch {
			case random.Float64() >= copies:
			case hint.Doubles:
				copy(page[end-8:end-8+length], page[end-16-8*random.IntN(min(n, reach)):])
			default:
				copy(page[end-length:end], page[end-hint.Stride-length:])
			}
		}
		hint.Start += pick(random, 0, 0, 0, 1)
		check(t, &e, page, hint)
	}
}

func FuzzFramesHoldTheirPages(f *testing.F) {
	f.Add(bytes.Repeat([]byte("12345678"), 200), uint8(3), uint8(8), false)
	f.Add(bytes.Repeat([]byte("12345678123456ab"), 20), uint8(0), uint8(8), true)
	var e Encoder
	f.Fuzz(func(t *testing.T, page []byte, start, stride uint8, doubles bool) {
		check(t, &e, page, Hint{int(start), int(stride), doubles})
	})
}

const usualCount = 20_000

// usual is a page of one kind of values, which may take at most that many bytes each.
type usual struct {
	page []byte
	hint Hint
	most float64
}

func usualValues() map[string]usual {
	random := rand.New(rand.NewPCG(1, 2))
	long := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
	page := func(value func(n uint64) []byte) (page []byte) {
		for n := range uint64(usualCount) {
			page = append(page, value(n)...)
		}
		return page
	}
	return map[string]usual{
		"ids": {
			page(func(uint64) []byte { return fmt.Appendf(nil, "\x10\x00\x00\x00%016x", random.Uint64()) }),
			Hint{4, 20, false}, 8.3,
		},
		"users":   {page(func(uint64) []byte { return long(random.Uint64N(1e6)) }), Hint{0, 8, false}, 2.9},
		"offsets": {page(func(n uint64) []byte { return long(1e9 + n) }), Hint{0, 8, false}, 1.1},
		"times": {
			page(func(n uint64) []byte { return long(1767225600e6 + (300*n+random.Uint64N(1000))*1000) }),
			Hint{0, 8, false}, 3.1,
		},
		"latitudes": {
			page(func(uint64) []byte { return long(math.Float64bits(float64(random.IntN(180e5)-90e5) / 1e5)) }),
			Hint{0, 8, true}, 5.5,
		},
	}
}

func TestUsualValuesGetSmall(t *testing.T) {
	for name, c := range usualValues() {
		if size := float64(check(t, &Encoder{}, c.page, c.hint)) / usualCount; size > c.most {
			t.Errorf("%s take %.2f bytes each, want at most %v", name, size, c.most)
		}
	}
}

// Alphabets are small or large, even or skewed, and some pages have a letter that the sample misses.
func TestTextOfFewLettersIsHeld(t *testing.T) {
	var e Encoder
	coded := 0
	for seed := range 400 {
		random := rand.New(rand.NewPCG(uint64(seed), 3))
		letters := random.Perm(pick(random, 70, 128, 128, 130))[:pick(random, 2, 3, 10, 17, 40, 64, 65)]
		page, skew := make([]byte, minTextBytes+random.IntN(pick(random, 40, blockBytes))), pick(random, 1, 1, 1.5, 4)
		for i := range page {
			page[i] = byte(letters[int(math.Pow(random.Float64(), skew)*float64(len(letters)))])
		}
		if seed%5 == 0 {
			page[pick(random, random.IntN(len(page)), len(page)/4+1)] = byte(random.Uint32())
		}
		check(t, &e, page, Hint{})
		if _, ok := e.text.appendCoded(nil, page[:min(len(page), blockBytes)]); ok {
			coded++
		}
	}
	if coded < 200 || coded == 400 {
		t.Errorf("%d pages of 400 were coded as text", coded)
	}
}
