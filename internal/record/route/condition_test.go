package route

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

func TestComparisonsAgreeWithTheInterpreter(t *testing.T) {
	values := []*decode.Value{
		nil, {}, {Kind: decode.Bool, Num: 1}, {Kind: decode.Bool}, {Kind: decode.Int, Num: 2}, {Kind: decode.Object},
		{Kind: decode.Int, Num: 1<<53 + 1}, {Kind: decode.Date, Num: 2}, {Kind: decode.Bytes, Bytes: []byte("ab")},
		{Kind: decode.List}, {Kind: decode.Decimal, Bytes: []byte{2}},
	}
	for _, float := range []float64{2, 0.1, math.NaN(), math.Inf(-1), 1 << 53} {
		double, single := &decode.Value{}, &decode.Value{}
		double.SetDouble(float)
		single.SetFloat(float32(float))
		values = append(values, double, single)
	}
	const numbers = "2 2.0 -0 0.1 1e400 3e0 9007199254740993 9007199254740993.0 18446744073709551615"
	for number := range strings.FieldsSeq(numbers) {
		values = append(values, &decode.Value{Kind: decode.Number, Bytes: []byte(number)})
	}
	for _, text := range []string{"", "2", "a", "ab", "bab", "é"} {
		values = append(values, &decode.Value{Kind: decode.Text, Bytes: []byte(text)})
	}
	texts := []string{"value.a", "has(value.a)", "!has(value.a) || value.a > 1", `has(value.a) && value["a"] == 2`}
	for constant := range strings.FieldsSeq(`null true 0 2 2.0 0.1 9007199254740993 9007199254740992.0 "ab" "2" ""`) {
		for form := range strings.SplitSeq("== %s,!= %s,< %s,<= %s,> %s,>= %s,in [%s],.startsWith(%s),.endsWith(%s),"+
			".contains(%s),== %s || value.a == 0.1,!= %s && value.a", ",") {
			texts = append(texts, "value.a "+fmt.Sprintf(form, constant))
		}
		texts = append(texts, `value.a in ["a", 7, `+constant+"]")
	}
	decided := 0
	for _, text := range texts {
		rule, err := newRule(0, "in", spec.Pipeline{Table: "db.a", When: text})
		if err != nil {
			continue // The operator does not take that type.
		}
		if rule.when.test == nil {
			t.Fatalf("%s needs the interpreter", text)
		}
		for _, value := range values {
			rule.values[0], rule.isSeen = value, false
			rule.see(Record{})
			want, err := rule.when.program.Eval(&rule.seen)
			if got := rule.when.test(rule.values); got != undecided {
				decided++
				if err != nil || got != verdictOf(want) {
					t.Errorf("%s for %+v is %d, but the interpreter gives %v, %v", text, value, got, want, err)
				}
			}
		}
	}
	if decided < 500 {
		t.Errorf("only %d cases were decided without the interpreter", decided)
	}
}
