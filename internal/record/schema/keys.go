package schema

import (
	"regexp"
	"strings"
	"unicode"
)

// This file tells by their look whether an object's keys are data.

var (
	// dataKey matches the keys that nobody would choose as the name of a field.
	dataKey = regexp.MustCompile(strings.Join([]string{
		`^[-+]?\d[-+\d.,:/ TZWQ]*$`,                     // A number, date, time or IPv4 address.
		`^[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]+$`, // An IPv6 or MAC address.
		`://|^/|^[A-Z]:\\|^[au]rn:`,                     // A URL, path or resource name.
		`^[^@\s]+@[^@\s]+\.\pL+$`,                       // An e-mail address.
		`[[:xdigit:]]{12}`,                              // A UUID, a hash or a long number.
	}, "|"))
	longRun      = regexp.MustCompile(`[[:alnum:]]{12,}`)
	lowerWord    = regexp.MustCompile(`[a-z]{5}`)
	oneNumberKey = regexp.MustCompile(`^(\D+)\d+(\D*)$`)
)

// isID reports whether a key looks like data.
func isID(key string) bool {
	if dataKey.MatchString(key) {
		return true
	}
	for _, run := range longRun.FindAllString(key, -1) {
		if isRandom(run) {
			return true
		}
	}
	return false
}

// isRandom tells a token such as "9s6XKzkNRiz8i3" from a name such as "md5OfMessageBody", by how often it turns between
// digits and letters, or to upper case.
func isRandom(run string) bool {
	const manyTurns, someTurns = 6, 4
	digitTurns, caseTurns := 0, 0
	for i := 1; i < len(run); i++ {
		switch before, now := rune(run[i-1]), rune(run[i]); {
		case unicode.IsDigit(before) != unicode.IsDigit(now):
			digitTurns++
		case unicode.IsLower(before) && unicode.IsUpper(now):
			caseTurns++
		}
	}
	return digitTurns >= manyTurns || digitTurns > 0 && digitTurns+caseTurns >= someTurns && !lowerWord.MatchString(run)
}

// Keys counts distinct keys by their look. The zero value has none.
type Keys struct {
	all, ids int
	// stems counts the keys that are alike but for one number, and numbered is the highest of its counts.
	stems    map[[2]string]int
	numbered int
}

// Add counts a key.
func (k *Keys) Add(key string) {
	k.all++
	if isID(key) {
		k.ids++
	} else if match := oneNumberKey.FindStringSubmatch(key); match != nil {
		if k.stems == nil {
			k.stems = map[[2]string]int{}
		}
		stem := [2]string{match[1], match[2]}
		k.stems[stem]++
		k.numbered = max(k.numbered, k.stems[stem])
	}
}

func (k *Keys) areIDs() bool { return 2*k.ids > k.all }

// areNumbered is true of "u17" and "u4", and also of "address1" and "address2". Only their behaviour tells them apart.
func (k *Keys) areNumbered() bool { return 2*k.numbered > k.all }
