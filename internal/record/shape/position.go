package shape

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/icefence/icefence/internal/record/decode"
)

// The first byte of a log position names its layout. Tables store positions, so no layout may change.
const (
	positionPostgreSQL = 1 + iota // lsn
	positionMySQL                 // the number of file, pos, row
	positionSQLServer             // commit_lsn, change_lsn, event_serial_no
	positionMongoDB               // ts_ms, ord
)

// sqlServerLSNBytes is the size of a log sequence number of SQL Server.
const sqlServerLSNBytes = 10

// logPosition returns bytes that sort in the order of the database's log, or nil. source may be nil.
// The fields tell the database, since a flattened row need not name its connector.
func logPosition(tree *decode.Tree, source *decode.Value) []byte {
	if !isObject(source) {
		return nil
	}
	var room [32]byte
	position := room[:0]
	for member := source.First; member != nil && len(position) == 0; member = member.Next {
		switch {
		case member.Kind == decode.Null:
		case member.Name == "lsn":
			if _, whole := member.Whole(); whole {
				position = appendCounts(append(position, positionPostgreSQL), member)
			}
		case member.Name == "file":
			suffix := member.Bytes[bytes.LastIndexByte(member.Bytes, '.')+1:]
			number, err := strconv.ParseUint(string(suffix), 10, 64)
			if pos := source.Field("pos"); err == nil && pos != nil {
				position = binary.BigEndian.AppendUint64(append(position, positionMySQL), number)
				position = appendCounts(position, pos, source.Field("row"))
			}
		case member.Name == "commit_lsn":
			if commit, ok := sqlServerLSN(member); ok {
				change, _ := sqlServerLSN(source.Field("change_lsn"))
				position = append(append(append(position, positionSQLServer), commit[:]...), change[:]...)
				position = appendCounts(position, source.Field("event_serial_no"))
			}
		case member.Name == "ord" && source.Field("ts_ms") != nil:
			position = appendCounts(append(position, positionMongoDB), source.Field("ts_ms"), member)
		}
	}
	if len(position) == 0 {
		return nil
	}
	return tree.Keep(position)
}

// appendCounts appends eight bytes for each value. One that is missing or negative, as in a snapshot, counts as zero.
func appendCounts(to []byte, values ...*decode.Value) []byte {
	for _, value := range values {
		count, whole := value.Whole()
		if !whole || count < 0 {
			count = 0
		}
		to = binary.BigEndian.AppendUint64(to, uint64(count))
	}
	return to
}

// sqlServerLSN reads text such as 00000027:00000758:0005. It returns zeros for anything else.
func sqlServerLSN(v *decode.Value) (lsn [sqlServerLSNBytes]byte, ok bool) {
	if v == nil || len(v.Bytes) != 2*len(lsn)+2 || v.Bytes[8] != ':' || v.Bytes[17] != ':' {
		return lsn, false
	}
	var digits [2 * sqlServerLSNBytes]byte
	copy(digits[:], v.Bytes[:8])
	copy(digits[8:], v.Bytes[9:17])
	copy(digits[16:], v.Bytes[18:])
	if _, err := hex.Decode(lsn[:], digits[:]); err != nil {
		return [sqlServerLSNBytes]byte{}, false
	}
	return lsn, true
}
