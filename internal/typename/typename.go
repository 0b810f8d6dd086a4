// Package typename reads and writes Iceberg types as people spell them in columns.types.
package typename

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

const (
	maxPrecision = 38
	maxDepth     = 100
	choices      = "boolean, int, long, float, double, decimal(P,S), " +
		"date, time, timestamp, timestamptz, timestamp_ns, " +
		"timestamptz_ns, string, uuid, fixed(N), binary, variant, list<T>, map<K,V> or struct<name: T, ...>"
)

var primitives = []iceberg.Type{
	iceberg.BooleanType{}, iceberg.Int32Type{}, iceberg.Int64Type{}, iceberg.Float32Type{}, iceberg.Float64Type{},
	iceberg.DateType{}, iceberg.TimeType{}, iceberg.TimestampType{},
	iceberg.TimestampTzType{}, iceberg.TimestampNsType{},
	iceberg.TimestampTzNsType{}, iceberg.StringType{}, iceberg.UUIDType{}, iceberg.BinaryType{}, iceberg.VariantType{},
}

var (
	decimalName = regexp.MustCompile(`^decimal\s*\(\s*(\d{1,3})\s*,\s*(\d{1,3})\s*\)$`)
	quotedField = regexp.MustCompile("^\\s*`((?:[^`]|``)*)`\\s*:")
	fixedName   = regexp.MustCompile(`^fixed\s*(?:\(\s*([1-9]\d{0,6})\s*\)|\[\s*([1-9]\d{0,6})\s*\])$`)
)

// Parse returns a type whose nested fields are all optional, and have no ids.
func Parse(text string) (iceberg.Type, error) { return parse(text, 0) }

func parse(text string, depth int) (iceberg.Type, error) {
	text = strings.TrimSpace(text)
	word, rest, opened := strings.Cut(text, "<")
	if inner, closed := strings.CutSuffix(rest, ">"); opened && closed && depth < maxDepth {
		return parseNested(strings.ToLower(strings.TrimSpace(word)), split(inner), depth+1)
	}
	name := strings.ToLower(text)
	if i := slices.IndexFunc(primitives, func(typ iceberg.Type) bool { return typ.Type() == name }); i >= 0 {
		return primitives[i], nil
	}
	// The patterns admit only short numbers.
	if match := fixedName.FindStringSubmatch(name); match != nil {
		length, _ := strconv.Atoi(match[1] + match[2])
		return iceberg.FixedTypeOf(length), nil
	}
	match := decimalName.FindStringSubmatch(name)
	if match == nil {
		return nil, fmt.Errorf("%.60q is not a type; write %s, in quotes if it has a comma", text, choices)
	}
	precision, _ := strconv.Atoi(match[1])
	scale, _ := strconv.Atoi(match[2])
	if precision < 1 || precision > maxPrecision || scale > precision {
		return nil, fmt.Errorf("%q must have a precision of 1 to %d, and a scale no larger", text, maxPrecision)
	}
	return iceberg.DecimalTypeOf(precision, scale), nil
}

func parseNested(word string, parts []string, depth int) (iceberg.Type, error) {
	fields, seen := make([]iceberg.NestedField, len(parts)), map[string]bool{}
	for i, part := range parts {
		if word == "struct" {
			name, typ, named := cutName(part)
			if !named || seen[strings.ToLower(name)] {
				return nil, fmt.Errorf("%.60q is not a field of a struct; write name: type, with a name of its own, "+
					"in backticks if it has a dot", part)
			}
			fields[i].Name, part, seen[strings.ToLower(name)] = name, typ, true
		}
		var err error
		fields[i].Type, err = parse(part, depth)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case word == "struct":
		return &iceberg.StructType{FieldList: fields}, nil
	case word == "list" && len(fields) == 1:
		return &iceberg.ListType{Element: fields[0].Type}, nil
	case word == "map" && len(fields) == 2 && fields[0].Type == iceberg.VariantType{}:
		return nil, errors.New("a variant cannot be a map's key; write map<string,V>, or variant for the whole map")
	case word == "map" && len(fields) == 2:
		return &iceberg.MapType{KeyType: fields[0].Type, ValueType: fields[1].Type}, nil
	}
	return nil, fmt.Errorf("%.60q with %d types in <> is not a type; write list<T>, map<K,V> or struct<name: T, ...>",
		word, len(fields))
}

// cutName splits a struct's field into its name and its type.
func cutName(field string) (name, typ string, ok bool) {
	if match := quotedField.FindStringSubmatch(field); match != nil {
		return strings.ReplaceAll(match[1], "``", "`"), field[len(match[0]):], true
	}
	name, typ, ok = strings.Cut(field, ":")
	name = strings.TrimSpace(name)
	return name, typ, ok && name != "" && !strings.ContainsAny(name, ".`")
}

// split cuts at the commas outside brackets and backticks.
func split(text string) (parts []string) {
	start, depth, inName := 0, 0, false
	for i, c := range text {
		switch {
		case c == '`':
			inName = !inName
		case inName:
		case c == '<' || c == '(':
			depth++
		case c == '>' || c == ')':
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}
