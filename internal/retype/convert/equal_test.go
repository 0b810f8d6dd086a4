package convert

import (
	"fmt"
	"math/big"
	"regexp"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
)

// The oracle would take too long over a larger exponent.
var largeExponent = regexp.MustCompile(`[eE][+-]?\d{4}`)

func FuzzNumbersAreComparedExactly(f *testing.F) {
	f.Add("1.50", "15e-1", int8(0))
	f.Add("0.001", "1", int8(3))
	f.Add("-0", "0.0E5", int8(-3))
	f.Add("100", "1E+2", int8(1))
	f.Add("0.10000000000000000001", "0.1", int8(0))
	f.Fuzz(func(t *testing.T, a, b string, shift int8) {
		hasFinerDigits([]byte(a), 6) // It must not panic on any text.
		var exact [2]big.Rat
		for i, text := range []string{a, b} {
			if text == "" || column.NumberLen([]byte(text)) < len(text) || largeExponent.MatchString(text) {
				return
			}
			exact[i].SetString(text)
			exact[i].Abs(&exact[i])
		}
		factor, _ := new(big.Rat).SetString(fmt.Sprint("1e", shift))
		want := exact[0].Mul(&exact[0], factor).Cmp(&exact[1]) == 0
		if got := isSameNumber([]byte(a), int(shift), []byte(b)); got != want {
			t.Fatalf("%s times 1e%d is %s: got %t", a, shift, b, got)
		}
	})
}
