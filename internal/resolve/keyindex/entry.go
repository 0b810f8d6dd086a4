package keyindex

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/icefence/icefence/internal/protocol/keyed"
)

const hashBytes = 16

// Hash is the first 128 bits of a SHA-256. Nobody can find two keys with one hash, so the index stores no keys.
type Hash struct{ High, Low uint64 }

// HashOf hashes some bytes.
func HashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return hashAt(sum[:])
}

func hashAt(data []byte) Hash {
	return Hash{binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])}
}

// Less is the order of hashes in a run.
func (h Hash) Less(other Hash) bool {
	return h.High < other.High || h.High == other.High && h.Low < other.Low
}

// Kind says what an entry's row is.
type Kind uint8

// The kinds. They are stored. Of one record's entries for a key, its delete sorts before its row.
const (
	Truncate Kind = iota
	Delete
	Row
)

// Entry says that a file has a key at a position.
type Entry struct {
	Hash Hash
	Kind Kind
	// Row's File is the index's number for the file.
	keyed.Row
	// Open is 0 unless the row lacks values that its source left out, or has inherited them. It is then a hash of which
	// those are.
	Open uint64
	// Report, and then the offset and the Kafka partition, order a key's entries in a [Batch].
	Report int
}

// An encoded entry is its hash, then the numbers below, then the bytes of its order value and of its log position.
// Encoded entries sort as bytes: by hash, report, offset, partition and kind.
const (
	reportNumber = iota
	offsetNumber
	partitionNumber
	kindNumber
	fileNumber
	positionNumber
	openNumber
	topicNumber
	timestampNumber
	orderLengthNumber
	numbersInEntry
)

// maxFixedBytes is the most that an entry's hash and numbers take. It is below 128, so the length of an entry with no
// other bytes takes one byte.
const maxFixedBytes = hashBytes + numbersInEntry*9

// appendEntry appends an entry's length and the entry.
func appendEntry(to []byte, e *Entry, topic int) []byte {
	start := len(to)
	to = slices.Grow(to, 1+maxFixedBytes)
	fixed := (*[maxFixedBytes]byte)(to[start+1 : start+1+maxFixedBytes])
	binary.BigEndian.PutUint64(fixed[:], e.Hash.High)
	binary.BigEndian.PutUint64(fixed[8:], e.Hash.Low)
	size := putNumber(fixed, hashBytes, uint64(e.Report))
	size = putNumber(fixed, size, uint64(e.Offset))
	size = putNumber(fixed, size, uint64(uint32(e.Partition)))
	size = putNumber(fixed, size, uint64(e.Kind))
	size = putNumber(fixed, size, uint64(e.File))
	size = putNumber(fixed, size, uint64(e.Position))
	size = putNumber(fixed, size, e.Open)
	size = putNumber(fixed, size, uint64(topic))
	size = putNumber(fixed, size, uint64(e.TimestampMs))
	size = putNumber(fixed, size, uint64(len(e.Order)))
	to = append(append(to[:start+1+size], e.Order...), e.LogPosition...)
	size = len(to) - start - 1
	if size >= 0x80 {
		var length [binary.MaxVarintLen64]byte
		return slices.Replace(to, start, start+1, binary.AppendUvarint(length[:0], uint64(size))...)
	}
	to[start] = byte(size)
	return to
}

// putNumber writes a number's length and then its big-endian bytes, so that numbers sort as bytes.
// It returns where they end.
func putNumber(to *[maxFixedBytes]byte, at int, number uint64) int {
	size := uint(bits.Len64(number)+7) / 8
	to[at] = byte(size)
	binary.BigEndian.PutUint64(to[at+1:], number<<((64-8*size)%64))
	return at + 1 + int(size)
}

// readNumbers reads an entry's first numbers, and returns the bytes after them.
func readNumbers(entry []byte, numbers []uint64) (rest []byte, ok bool) {
	at := hashBytes
	for i := range numbers {
		if at >= len(entry) || entry[at] > 8 || at+1+int(entry[at]) > len(entry) {
			return nil, false
		}
		size := int(entry[at])
		at += 1 + size
		// The eight bytes that end with the number lie within the entry, since the hash comes before them.
		numbers[i] = binary.BigEndian.Uint64(entry[at-8:]) & (1<<(8*size) - 1)
	}
	return entry[at:], true
}

// decode fills in an entry, whose rank then points into encoded.
func (e *Entry) decode(encoded []byte, topics []string) error {
	var n [numbersInEntry]uint64
	rest, ok := readNumbers(encoded, n[:])
	if !ok || n[topicNumber] >= uint64(len(topics)) || n[orderLengthNumber] > uint64(len(rest)) ||
		n[kindNumber] > uint64(Row) || n[positionNumber] > math.MaxInt64 {
		return damaged("an entry cannot be decoded")
	}
	e.Hash, e.Report, e.Offset = hashAt(encoded), int(n[reportNumber]), int64(n[offsetNumber])
	e.Kind, e.File, e.Position = Kind(n[kindNumber]), uint32(n[fileNumber]), int64(n[positionNumber])
	e.Open = n[openNumber]
	e.Topic, e.Partition, e.TimestampMs = topics[n[topicNumber]], int32(n[partitionNumber]), int64(n[timestampNumber])
	e.Order, e.LogPosition = rest[:n[orderLengthNumber]], rest[n[orderLengthNumber]:]
	return nil
}

// cutEntry splits off the first entry of some that [appendEntry] wrote. entry is nil if there is no whole one.
func cutEntry(entries []byte) (entry, rest []byte) {
	length, size := binary.Uvarint(entries)
	if size <= 0 || length < hashBytes || length > uint64(len(entries)-size) {
		return nil, nil
	}
	end := size + int(length)
	return entries[size:end], entries[end:]
}
