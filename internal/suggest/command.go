package suggest

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/icefence/icefence/control"
)

const plainInShell = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"

// ShellWord quotes text so that a shell reads it as one argument. Characters that cannot be printed become escapes.
func ShellWord(text string) string {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }
	switch {
	case text != "" && strings.Trim(text, plainInShell) == "":
		return text
	case !strings.ContainsFunc(text, unprintable):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, b := range []byte(text) {
		if strings.IndexByte(plainInShell, b) >= 0 {
			word = append(word, b)
		} else {
			word = fmt.Appendf(word, `\%03o`, b)
		}
	}
	return string(word) + "'"
}

// Retype returns the command that makes a change of type, without the flags that locate the group and its catalog. It
// omits --yes, so that the command first shows its plan.
func Retype(table string, change control.TypeChange) string {
	command := fmt.Sprintf("icefence retype --table %s --column %s --to %s",
		ShellWord(table), ShellWord(change.Column), ShellWord(change.To))
	if change.Unit != "" {
		command += " --unit " + ShellWord(change.Unit)
	}
	return command
}
