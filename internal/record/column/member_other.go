//go:build !amd64 || purego

package column

const canAppendMembers = false

func appendMembers(*Buffer, *Member, uint64, []byte, int) (end int, last *Member, count int) {
	return 0, nil, 0
}
