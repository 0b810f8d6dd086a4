package preview

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/record/spec"
)

func TestNotesPointOutTheSourcesSettings(t *testing.T) {
	bare := func(tier string) string {
		return `{"op":"u","source":{"connector":"postgresql"},"after":{"tier":` + tier + `}}`
	}
	typed := func(tier string) string {
		return `{"schema":{"fields":[{"field":"after",` +
			`"fields":[{"field":"tier","optional":true,"default":"free"}]}]},` +
			`"payload":` + bare(tier) + `}`
	}
	unwrap := spec.Pipeline{Unwrap: spec.UnwrapDebezium}
	mirror := spec.Pipeline{Mirror: spec.MirrorDebezium}
	hinted, excluding := unwrap, unwrap
	hinted.DebeziumDecimals, excluding.Columns.Exclude = spec.DecimalsPrecise, []string{"tier"}
	for name, test := range map[string]struct {
		settings spec.Pipeline
		values   []string
		want     string
	}{
		"a default": {
			unwrap, []string{typed(`"free"`), typed(`"paid"`)}, `In 1 of the records of t ("tier"), a column`,
		},
		"an excluded default":    {excluding, []string{typed(`"free"`)}, "records of t, a column"},
		"a default and NULL":     {unwrap, []string{typed(`"free"`), typed("null")}, ""},
		"a placeholder":          {unwrap, []string{typed(`"__debezium_unavailable_value"`)}, "REPLICA IDENTITY FULL"},
		"no schema":              {unwrap, []string{bare("1")}, "schemas.enable=true"},
		"no schema, but hints":   {hinted, []string{bare("1")}, ""},
		"flattened":              {unwrap, []string{`{"id":1,"__deleted":"false"}`}, "ExtractNewRecordState"},
		"not unwrapped":          {spec.Pipeline{}, []string{typed("1")}, "unwrap: debezium"},
		"a mirror":               {mirror, []string{typed("1"), `{"id":1,"__deleted":"false"}`}, ""},
		"a mirror's placeholder": {mirror, []string{typed(`"__debezium_unavailable_value"`)}, "the key's earlier row"},
		"other records": {
			spec.Pipeline{}, []string{`{"op":"c"}`, `[1]`, "\x00", `{"schema":1,"payload":2}`}, "",
		},
	} {
		var records []*kgo.Record
		for _, value := range test.values {
			records = append(records, &kgo.Record{Topic: "t", Value: []byte(value)})
		}
		test.settings.Topics, test.settings.Table = []string{"t"}, "db.t"
		notes := DebeziumNotes(&config.Config{Deployment: spec.Deployment{Pipelines: []spec.Pipeline{test.settings}}},
			records)
		if len(notes) != min(len(test.want), 1) || !strings.Contains(strings.Join(notes, ""), test.want) {
			t.Errorf("%s: got %q, want %q", name, notes, test.want)
		}
	}
}
