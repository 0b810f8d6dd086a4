package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{
		"1B": 1, "1.5 kib": 1536, "2GB": 2e9, "1Ti": 1 << 40, "0.1KiB": 102,
		"9007199254740993B": 1<<53 + 1,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"5", "-1B", "1G", "1e3B", "1,5GiB", "GiB", "9999999TiB"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("%s is taken for %d bytes", text, got)
		}
	}
	for _, text := range []string{"0", "-1s", "1M", "1w", "1m30", "999999d"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("%s is taken for %v", text, got)
		}
	}
}

func TestPartitionBy(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "[]",
		"day(ts),bucket(16,id)":                "[day(ts) bucket(16,id)]",
		"DAYS ( a.b ) , truncate( name , 4 ),": "[day(a.b) truncate(4,name)]",
		"país,identity(day),void(x)":           "[país day void(x)]",
		"dya(ts)":                              "did you mean day?",
		"bucket(id)":                           "needs a positive number and a column",
		"bucket(0,id)":                         "needs a positive number and a column",
		"bucket(2147483648,id)":                "needs a positive number and a column",
		"day(ts":                               "not a partition field",
		"day(a,b)":                             "not a partition field",
		"day()":                                "not a partition field",
		"a..b":                                 "not a partition field",
		"day(ts),days(ts)":                     "listed twice",
		"day(ts),hour(ts)":                     "both day and hour",
	} {
		fields, err := parsePartitioning(value{text: text})
		if err == nil && fmt.Sprint(fields) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", text, fields, err, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5GiB", "day(ts),bucket(16,id)", "[::1]:80", "a$${b}${c}", "2026-01-31"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ours, err := parseDuration(text); err == nil {
			// The standard library rounds each term.
			if theirs, err := time.ParseDuration(text); err == nil && (ours-theirs).Abs() > time.Duration(len(text)) {
				t.Errorf("%q is %v, not %v", text, theirs, ours)
			}
		}
		if bytes, err := parseSize(text); err == nil {
			again, _ := parseSize(FormatSize(bytes))
			same(t, bytes, again)
		}
		if address, err := parseAddress(text); err == nil {
			again, _ := parseAddress(address)
			same(t, address, again)
		}
		fields, _ := parsePartitioning(value{text: text})
		for _, field := range fields {
			name, width, _ := strings.Cut(strings.Replace(field.Transform, "]", ",", 1), "[")
			again, _ := parsePartitionField(name + "(" + width + field.Column + ")")
			same(t, field, again)
		}
		literal, err := environment{}.substitute(strings.ReplaceAll(text, "${", "$${"), "")
		same(t, []any{text, nil}, []any{literal, err})
	})
}

func FuzzFile(f *testing.F) {
	f.Add(everyKey)
	f.Add(complete + "---\nlog: &a {<<: [*a]}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, `\`) {
			t.Skip("it could name any file of this machine")
		}
		found := problems{}
		parsed := &file{document: document{path: "f", problems: found}, top: layer{}}
		if parsed.read([]byte(text)) {
			l := &loader{Sources: Sources{Needs: needAll}, problems: found, given: stack{parsed.top}, cfg: &Config{}}
			l.loadGroup()
			l.loadPipelines(parsed)
			if len(found) == 0 && (len(l.cfg.Brokers) == 0 || len(l.cfg.Topics()) == 0 ||
				l.cfg.ControlTopic == "" || l.cfg.Interval <= 0) {
				t.Errorf("accepted %+v", l.cfg)
			}
		}
		for problem := range found {
			if len(problem.text) > 10_000 || strings.ContainsAny(problem.text, "\x1b\r\n") {
				t.Errorf("unsafe to print: %q", problem.text)
			}
		}
	})
}
