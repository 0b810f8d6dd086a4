//go:build !purego

package column

import "golang.org/x/sys/cpu"

var canAppendMembers = cpu.X86.HasAVX2 && cpu.X86.HasBMI1

//go:noescape
func appendMembers(b *Buffer, first *Member, visit uint64, text []byte, pos int) (end int, last *Member, count int)

// vectors are the constants of appendMembers.
//
//nolint:unused // The assembly reads it.
var vectors = memberVectors{
	alignRight: [32]int8{-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	tens:       [16]int8{10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1, 10, 1},
	hundreds:   [8]int16{100, 1, 100, 1, 100, 1, 100, 1},
	myriads:    [8]int16{10000, 1, 10000, 1, 10000, 1, 10000, 1},
	powers:     [16]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15},
	clockZeros: [16]byte{'0', '0', ':', '0', '0', ':', '0', '0', '.', '0', '0', '0', '0', '0', '0', '0'},
	clockMost:  [16]byte{9, 9, 0, 5, 9, 0, 5, 9, 0, 9, 9, 9, 9, 9, 9, 9},
	clockTens:  [16]int8{10, 1, 10, 1, 10, 1, 0, 0, 10, 1, 10, 1, 10, 1},
	clockOrder: [16]int8{0, 1, 3, 4, 6, 7, -1, -1, 9, 10, 11, 12, 13, 14, -1, -1},
	clockUnits: [8]int16{3600, 60, 1, 0, 10000, 100, 1, 0},
	quote:      '"',
	backslash:  '\\',
	space:      ' ',
	zero:       '0',
	nine:       9,
}

//nolint:unused // The assembly reads it.
type memberVectors struct {
	// The 16 bytes from alignRight[n] on are the shuffle that moves n digits to the end, after zeros.
	alignRight [32]int8
	// These multipliers combine digits into groups of two, four and eight.
	tens              [16]int8
	hundreds, myriads [8]int16
	powers            [16]float64
	// These are for 15:04:05.9999999: its zeros, each digit's highest value, and how the digits become seconds in one
	// half of a vector and microseconds in the other.
	clockZeros, clockMost [16]byte
	clockOrder, clockTens [16]int8
	clockUnits            [8]int16

	quote, backslash, space, zero, nine byte
}
