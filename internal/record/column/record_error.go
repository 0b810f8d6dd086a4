package column

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Reason is a short code for why a record does not fit its table. Dead-letter tables store it, so none may change.
type Reason string

// The reasons. OK is the absence of one.
const (
	OK             Reason = ""
	Malformed      Reason = "malformed"
	NotAnObject    Reason = "not_an_object"
	NotAChange     Reason = "not_a_change"
	DuplicateKey   Reason = "duplicate_key"
	WrongType      Reason = "wrong_type"
	OutOfRange     Reason = "out_of_range"
	MissingValue   Reason = "missing_value"
	TooLarge       Reason = "too_large"
	TooDeep        Reason = "too_deep"
	TooManyColumns Reason = "too_many_columns"
	InternalError  Reason = "internal_error"
)

const maxMessageBytes = 512

// RecordError is why one record does not fit its table.
type RecordError struct {
	Reason  Reason
	Message string
	// quotes has the parts of the record that Message may show, each followed by quoteEnd. bare is Message with those
	// parts redacted.
	quotes, bare string
}

const quoteEnd = "\x00"

// Public marks an argument of [RecordErrorf] that comes from the settings, a schema or icefence, and not from the
// record.
func Public(arg any) fmt.Formatter { return public{arg} }

type public struct{ arg any }

func (p public) Format(out fmt.State, verb rune) {
	_, _ = fmt.Fprintf(out, fmt.FormatString(out, verb), p.arg)
}

// word is printed as it is, whatever the verb.
type word string

func (w word) Format(out fmt.State, _ rune) { _, _ = out.Write([]byte(w)) }

// RecordErrorf makes a RecordError whose message is valid UTF-8 of bounded length. Every argument counts as a part of
// the record, except one that is [Public] or an int, which is a position or a limit. A *RecordError stands for its
// message.
func RecordErrorf(reason Reason, format string, args ...any) *RecordError {
	whole, bare, quotes := slices.Clone(args), slices.Clone(args), ""
	for i, arg := range args {
		switch arg := arg.(type) {
		case public, int:
		case *RecordError:
			whole[i], bare[i], quotes = arg.Message, arg.bare, quotes+arg.quotes
		case []byte:
			bare[i], quotes = word("(redacted)"), quotes+string(arg[:min(len(arg), maxMessageBytes)])+quoteEnd
		default:
			text := strings.TrimSuffix(fmt.Sprint(arg), "...")
			bare[i], quotes = word("(redacted)"), quotes+text[:min(len(text), maxMessageBytes)]+quoteEnd
		}
	}
	m := &RecordError{Reason: reason, Message: clip(fmt.Sprintf(format, whole...)), quotes: quotes}
	m.bare = m.Message
	if quotes != "" {
		m.bare = clip(fmt.Sprintf(format, bare...))
	}
	return m
}

// Within returns the error with its message redacted, unless kept contains every part of the record that the message
// quotes. kept may be nil.
func (m *RecordError) Within(kept []byte) *RecordError {
	for quote := range strings.SplitSeq(m.quotes, quoteEnd) {
		if !bytes.Contains(kept, []byte(quote)) {
			return &RecordError{Reason: m.Reason, Message: m.bare, bare: m.bare}
		}
	}
	return m
}

// NamedIn returns the full name of the column that a record error's message is about, or "" if there is none. The name
// is the message's first quotation, or ends the message. Dead-letter tables keep messages, so no form may be removed.
func NamedIn(message string) string {
	before, _, _ := strings.Cut(message, `"`)
	introduces := func(words string) bool { return strings.HasSuffix(before, words) }
	var quoted string
	if slices.ContainsFunc([]string{"column ", "the map ", "unchanged value of "}, introduces) {
		quoted, _ = strconv.QuotedPrefix(message[len(before):])
	} else if at := strings.LastIndex(message, `(field "`); at >= 0 {
		quoted = strings.TrimSuffix(message[at+len("(field "):], ")")
	}
	name, _ := strconv.Unquote(quoted)
	return name
}

// Column is [NamedIn] of the error's message. It is never a part of the record, so anyone may see it.
func (m *RecordError) Column() string { return NamedIn(m.bare) }

func clip(message string) string {
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes-len("...")] + "..."
	}
	return strings.ToValidUTF8(message, "")
}

// Refuse explains why the column rejected a value. shown describes the value.
func (n *Node) Refuse(reason Reason, shown string) *RecordError {
	path, typ := Public(n.Path), Public(n.Type.Type())
	switch {
	case reason == MissingValue:
		return RecordErrorf(reason, "column %.200q is required, but the record has no value for it", path)
	case reason == OutOfRange:
		return RecordErrorf(reason, "column %.200q of type %s cannot hold %s without loss", path, typ, shown)
	case n.Kind == Unsupported:
		return RecordErrorf(reason, "column %.200q has a value, but icefence cannot write its type, %s", path, typ)
	}
	return RecordErrorf(reason, "column %.200q has type %s, but the record has %s", path, typ, shown)
}
