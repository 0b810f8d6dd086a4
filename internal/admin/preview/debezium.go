package preview

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// symptom is the note about a Debezium setting that a record reveals.
type symptom string

const (
	equalsDefault symptom = "a column that may be NULL has its default, which may stand for NULL; " +
		"set value.converter.replace.null.with.default=false on the connector"
	hasPlaceholder symptom = "Debezium did not send a large value that an update left alone; " +
		"to get every value, give the source table REPLICA IDENTITY FULL"
	hasNoSchema symptom = "a change has no schema, so its dates and decimals are bare numbers and text; set " +
		"value.converter.schemas.enable=true on the connector, or set debezium.decimals, " +
		"columns.types and columns.units"
	isFlattened symptom = "the connector has removed a change's envelope; " +
		"take ExtractNewRecordState out of its transforms, or unset unwrap"
	isWrapped symptom = "a change is still in Debezium's envelope; " +
		"set mirror: debezium to keep each key's latest row, or unwrap: debezium to log every change"
	isCompleted symptom = "Debezium did not send a large value that an update left alone; " +
		"the mirror takes it from the key's earlier row, though this preview shows NULL"
)

type connectSchema struct {
	Field    string          `json:"field"`
	Optional bool            `json:"optional"`
	Default  json.RawMessage `json:"default"`
	Fields   []connectSchema `json:"fields"`
}

type object map[string]json.RawMessage

// objectOf returns nil for anything but a JSON object.
func objectOf(text []byte) (fields object) {
	if json.Unmarshal(text, &fields) != nil {
		return nil
	}
	return fields
}

// evidence counts the symptoms in the records of one topic.
type evidence struct {
	records map[symptom]int
	// defaulted holds the columns whose value was their default.
	// sendsNull is set if such a column was ever NULL, which shows that the converter does not replace nulls.
	defaulted map[string]bool
	sendsNull bool
}

// DebeziumNotes points out the records that show a harmful setting of Debezium or its converter.
func DebeziumNotes(cfg *config.Config, records []*kgo.Record) (notes []string) {
	byTopic := map[string][]*kgo.Record{}
	for _, record := range records {
		byTopic[record.Topic] = append(byTopic[record.Topic], record)
	}
	for topic, records := range order.Of(byTopic) {
		var unwraps, mirrors, hinted, leavesOut, makesRows bool
		for _, pipeline := range cfg.PipelinesOf(topic) {
			for _, p := range pipeline.WithOverrides() {
				unwraps, hinted = unwraps || p.Unwrap != "", hinted || p.DebeziumDecimals != ""
				mirrors = mirrors || p.Mirror != ""
				leavesOut, makesRows = leavesOut || p.Columns.LeavesOut(), makesRows || !p.Archives()
			}
		}
		found := evidence{records: map[symptom]int{}, defaulted: map[string]bool{}}
		for _, record := range records {
			found.add(record.Value)
		}
		matters := map[symptom]bool{
			equalsDefault: !found.sendsNull, hasPlaceholder: !mirrors, isCompleted: mirrors, hasNoSchema: !hinted,
			isFlattened: unwraps, isWrapped: !unwraps && !mirrors && makesRows,
		}
		for one, count := range order.Of(found.records) {
			where := ""
			if one == equalsDefault && !leavesOut {
				where = " (" + status.List(slices.Sorted(maps.Keys(found.defaulted))) + ")"
			}
			if matters[one] {
				notes = append(notes, fmt.Sprintf("In %d of the records of %s%s, %s.", count, topic, where, one))
			}
		}
	}
	return notes
}

func (e *evidence) add(value []byte) {
	var schema connectSchema
	fields := objectOf(value)
	typed := fields["payload"] != nil && json.Unmarshal(fields["schema"], &schema) == nil
	if typed {
		fields = objectOf(fields["payload"])
	}
	isChange := fields["op"] != nil && objectOf(fields["source"])["connector"] != nil
	flattened := fields["__deleted"] != nil || fields["__op"] != nil
	defaulted := flattened && e.addDefaults(schema, fields)
	for _, image := range schema.Fields {
		if isChange && image.Field == "after" {
			defaulted = e.addDefaults(image, objectOf(fields["after"]))
		}
	}
	partial := bytes.Contains(value, []byte("__debezium_unavailable_value")) ||
		bytes.Contains(value, []byte("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="))
	for one, shown := range map[symptom]bool{
		equalsDefault: defaulted, hasNoSchema: isChange && !typed, isFlattened: flattened, isWrapped: isChange,
		hasPlaceholder: partial, isCompleted: partial,
	} {
		if shown {
			e.records[one]++
		}
	}
}

// addDefaults reports whether an optional column of the row has its default.
func (e *evidence) addDefaults(schema connectSchema, row object) (found bool) {
	for _, field := range schema.Fields {
		switch value := row[field.Field]; {
		case !field.Optional || field.Default == nil || string(field.Default) == "null":
		case string(value) == "null":
			e.sendsNull = true
		case bytes.Equal(value, field.Default):
			e.defaulted[strconv.Quote(fmt.Sprintf("%.60s", field.Field))], found = true, true
		}
	}
	return found
}
