package frame

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func checkSmall(t *testing.T, e *Encoder, page []byte, hint Hint, kind int) (size int) {
	t.Helper()
	frame := e.EncodeSmall(page, hint, kind)
	if got, err := reader.DecodeAll(frame, nil); err != nil || !bytes.Equal(got, page) {
		t.Fatalf("%d bytes with the hint %v came back as %d: %v", len(page), hint, len(got), err)
	}
	return len(frame)
}

// Pages of one kind differ in their alphabets, and have repeats of any length and distance.
func TestSmallFramesHoldTheirPages(t *testing.T) {
	var e Encoder
	for seed := range 3000 {
		random := rand.New(rand.NewPCG(uint64(seed), 4))
		page := make([]byte, pick(random, 0, 250, 1000, 1000)+random.IntN(pick(random, 70, 70, 3000)))
		if seed%100 == 0 {
			page = make([]byte, SmallBytes)
		}
		first, symbols := pick(random, 0, 48, 200), pick(random, 1, 2, 16, 17, 56, 256)
		for i := range page {
			page[i] = byte(first + min(random.IntN(symbols), random.IntN(symbols)))
		}
		for at := 1; at < len(page); at += 1 + random.IntN(pick(random, 3, 50, 5000)) {
			from := random.IntN(at)
			at += copy(page[at:], page[from:min(from+random.IntN(pick(random, 9, 40, 300)), len(page))])
		}
		checkSmall(t, &e, page, Hint{Start: random.IntN(9), Stride: pick(random, 0, 0, 8)}, seed%3)
	}
}

func FuzzSmallFramesHoldTheirPages(f *testing.F) {
	f.Add(bytes.Repeat([]byte("12345678"), 200), bytes.Repeat([]byte("abacabad"), 9), uint8(3), uint8(8))
	f.Fuzz(func(t *testing.T, first, second []byte, start, stride uint8) {
		var e Encoder
		for _, page := range [][]byte{first, second, first} {
			checkSmall(t, &e, page[:min(len(page), SmallBytes)], Hint{Start: int(start), Stride: int(stride)}, 0)
		}
	})
}

func TestSmallPagesAreAtMostAQuarterLargerThanTheLibrarys(t *testing.T) {
	const pages, values = 50, 100
	random, kinds := rand.New(rand.NewPCG(5, 6)), usualValues()
	var urls []byte
	for range pages * values {
		urls = fmt.Appendf(urls, "https://shop.example/%s/item-%05d?page=%d",
			pick(random, "garden", "houses", "sports"), random.IntN(1e5), random.IntN(10))
	}
	kinds["urls"] = usual{page: urls, hint: Hint{Stride: len(urls) / pages / values}}
	library, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	// All are of one kind, so a tree that no longer suits must be noticed.
	var e Encoder
	for name, c := range kinds {
		own, theirs, size := 0, 0, values*c.hint.Stride
		for i := range pages {
			page := c.page[i*size : (i+1)*size]
			own, theirs = own+checkSmall(t, &e, page, c.hint, 0), theirs+len(library.EncodeAll(page, nil))
		}
		if own > theirs+theirs/4 {
			t.Errorf("%s take %d bytes, and %d with the library", name, own, theirs)
		}
	}
}
