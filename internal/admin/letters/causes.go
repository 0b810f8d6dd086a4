package letters

import (
	"strconv"
	"strings"

	recordcolumn "github.com/icefence/icefence/internal/record/column"
)

// maxCauses bounds the causes that are told apart in one dead-letter table.
const maxCauses = 1000

// Cause is those of a group's dead letters that are about one column and would fit one type or, with no column, that
// have one kind of message.
type Cause struct {
	Column string `json:"column,omitempty"`
	Count  int64  `json:"count"`
	// Example is the cause's newest dead letter.
	Example Example `json:"example"`
	// Retype is the command that gives the column a type which takes the example, if that is the cure.
	Retype string `json:"retype,omitempty"`
}

type causeKey struct {
	group        *Group
	column, stem string
}

type causes map[causeKey]*Cause

func (c causes) add(group *Group, one letter) {
	key := causeKey{group: group, column: recordcolumn.NamedIn(one.message)}
	if key.column == "" {
		key.stem = stemOf(one.message)
	} else if at := strings.LastIndex(one.message, adviceBegins); at >= 0 {
		key.stem = one.message[at:] // One example's retype must not pass for the cure of values that it would not take.
	}
	cause := c[key]
	switch {
	case cause == nil && len(c) == maxCauses:
		group.Unlisted++
		return
	case cause == nil:
		// The strings point into the batch, so they are copied.
		key.column, key.stem = strings.Clone(key.column), strings.Clone(key.stem)
		cause = &Cause{Column: key.column}
		c[key], group.Causes = cause, append(group.Causes, cause)
	}
	cause.Count++
	cause.Example.keepNewest(one, cause.Count == 1)
}

// stemOf cuts a message where it starts to quote the record or to count. It keeps an object's key or the full name of a
// new column, since each of those needs a remedy of its own.
func stemOf(message string) string {
	end := strings.IndexAny(message, `"[{;0123456789`)
	if end < 0 {
		return message
	}
	if strings.HasSuffix(message[:end], "the key ") || strings.HasSuffix(message[:end], "would be called ") {
		name, _ := strconv.QuotedPrefix(message[end:])
		end += len(name)
	}
	return message[:end]
}
