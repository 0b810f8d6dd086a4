package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
)

func lz4Frame(t testing.TB, content []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	if err := writer.Apply(options...); err != nil {
		t.Fatal(err)
	}
	if _, err := writer.Write(content); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	return frame.Bytes()
}

func TestLZ4FramesAreReadWithEveryOption(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for seed := range 64 {
		var content []byte
		for size := 1 + random.IntN(150_000); len(content) < size; {
			if seed&8 == 0 {
				content = fmt.Appendf(content, `{"id":%d}`, random.IntN(1+seed*seed))
			} else {
				content = append(content, byte(random.Uint32()))
			}
		}
		frame := lz4Frame(t, content, lz4.ChecksumOption(seed&1 == 0), lz4.BlockChecksumOption(seed&2 == 0),
			lz4.SizeOption(uint64(len(content)*(seed>>2&1))),
			lz4.BlockSizeOption([]lz4.BlockSize{lz4.Block64Kb, lz4.Block256Kb}[seed>>4&1]))
		got, err := appendLZ4(make([]byte, 0, random.IntN(2*len(content))), frame, len(content))
		if err != nil || !bytes.Equal(got, content) {
			t.Fatalf("seed %d: %d bytes came back as %d, %v", seed, len(content), len(got), err)
		}
		if _, err := appendLZ4(nil, frame, len(content)-1); !errors.Is(err, ErrLargeBatch) {
			t.Fatalf("seed %d: %v beyond the limit", seed, err)
		}
		for _, other := range [][]byte{frame[:random.IntN(len(frame))], bytes.Repeat(frame, 2)} {
			if _, err := appendLZ4(nil, other, 1<<20); !errors.Is(err, errUnusualFrame) {
				t.Fatalf("seed %d: %d bytes were taken for the frame of %d", seed, len(other), len(frame))
			}
		}
	}
}

func FuzzLZ4AgreesWithTheLibrary(f *testing.F) {
	f.Add(lz4Frame(f, bytes.Repeat([]byte("icefence"), 40), lz4.ChecksumOption(false)))
	f.Add(lz4Frame(f, []byte("short"), lz4.BlockChecksumOption(true), lz4.SizeOption(5)))
	f.Fuzz(func(t *testing.T, frame []byte) {
		const limit = 1 << 16
		got, err := appendLZ4(nil, frame, limit)
		if err != nil {
			return
		}
		// The library also refuses wrong checksums.
		want, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame)))
		if len(got) > limit || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes, want %d", len(got), len(want))
		}
	})
}
