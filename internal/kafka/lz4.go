package kafka

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// errUnusualFrame says that the library's reader must judge a frame.
var errUnusualFrame = errors.New("not a whole lz4 frame of independent blocks")

// appendLZ4 decompresses a frame of independent blocks, as every producer writes it. It returns [ErrLargeBatch] if the
// content may pass limit bytes, and [errUnusualFrame] for any other failure.
//
// The library's reader copies each block twice and hashes the content, which more than doubles the time. The frame's
// checksums are not verified here, since the batch's CRC-32C covers all its bytes.
func appendLZ4(dst, frame []byte, limit int) ([]byte, error) {
	const (
		magic, headerBytes, checksumBytes = 0x184D2204, 7, 4
		versionOneIndependent, stored     = 0x60, 1 << 31
		// These flags announce optional fields.
		blockChecksums, contentSize, contentChecksum = 0x10, 0x08, 0x04
	)
	if len(frame) < headerBytes || binary.LittleEndian.Uint32(frame) != magic ||
		frame[4]&^(blockChecksums|contentSize|contentChecksum) != versionOneIndependent {
		return dst, errUnusualFrame
	}
	flags, blockBytes := frame[4], 1<<(8+2*(frame[5]>>4&7))
	optional := func(flag byte, size int) int { return min(int(flags&flag), 1) * size }
	for at := headerBytes + optional(contentSize, 8); at+4 <= len(frame); {
		header := binary.LittleEndian.Uint32(frame[at:])
		rest, size, left := frame[at+4:], int(header&^stored), limit-len(dst)
		var ok bool
		switch {
		case header == 0 && len(rest) == optional(contentChecksum, checksumBytes):
			return dst, nil
		case size == 0, size > min(len(rest), blockBytes):
			return dst, errUnusualFrame
		case header&stored == 0:
			dst, ok = appendLZ4Block(dst, rest[:size], min(blockBytes, left), left)
		case size <= left:
			dst, ok = append(dst, rest[:size]...), true
		}
		if !ok && left < blockBytes {
			return dst, ErrLargeBatch
		} else if !ok {
			break
		}
		at += 4 + size + optional(blockChecksums, checksumBytes)
	}
	return dst, errUnusualFrame
}

// appendLZ4Block grows dst until the block fits, since a block does not say how long its content is. That is at
// most `most` bytes, and dst never needs more than left.
func appendLZ4Block(dst, block []byte, most, left int) (_ []byte, ok bool) {
	// The library crashes on a nil destination.
	for dst = slices.Grow(dst, 1); ; {
		room := min(cap(dst)-len(dst), most)
		if size, err := lz4.UncompressBlock(block, dst[len(dst):len(dst)+room]); err == nil {
			return dst[:len(dst)+size], true
		}
		if room == most {
			return dst, false
		}
		dst = slices.Grow(dst, min(max(2*room, 4*len(block), len(dst)), left))
	}
}
