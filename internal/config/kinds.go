package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

// value is a setting after substitution.
type value struct {
	// text holds a list with commas between its items.
	text    string
	entries map[string]string
	// base is the folder that a relative path starts from.
	base string
	// reread repeats the substitution, so that a secret in a file can rotate.
	reread func() (string, error)
}

// kind is a type of value. Its errors quote the value themselves, unless it may be a secret.
type kind[T any] struct {
	shape       Shape
	placeholder string
	choices     []string
	parse       func(value) (T, error)
}

var errEmpty = errors.New("the value is empty; give one or leave the setting out")

func scalar[T any](placeholder string, parse func(string) (T, error)) kind[T] {
	return kind[T]{placeholder: placeholder, parse: func(v value) (T, error) {
		text := strings.TrimSpace(v.text)
		if text == "" {
			return *new(T), errEmpty
		}
		return parse(text)
	}}
}

func (k kind[T]) shaped(shape Shape) kind[T]        { k.shape = shape; return k }
func (k kind[T]) offering(values ...string) kind[T] { k.choices = values; return k }

// refusing returns the kind with a specific error for one unsupported value.
func (k kind[T]) refusing(text string, reason error) kind[T] {
	parse := k.parse
	k.parse = func(v value) (T, error) {
		if strings.EqualFold(strings.TrimSpace(v.text), text) {
			return *new(T), reason
		}
		return parse(v)
	}
	return k
}

// orAuto returns the kind with the further value auto, which gives the zero value.
func (k kind[T]) orAuto() kind[T] {
	parse := k.parse
	k.parse = func(v value) (T, error) {
		parsed, err := parse(v)
		if err != nil && !errors.Is(err, errEmpty) {
			err = fmt.Errorf("%w; or give auto", err)
		}
		return parsed, err
	}
	k = k.refusing("auto", nil).offering("auto")
	k.placeholder += "|auto"
	return k
}

func anyText(placeholder string) kind[string] {
	return scalar(placeholder, func(text string) (string, error) { return text, nil })
}

func listOf[T comparable](placeholder string, parse func(string) (T, error)) kind[[]T] {
	return kind[[]T]{shape: ShapeList, placeholder: placeholder + ",...", parse: func(v value) ([]T, error) {
		var items []T
		seen := map[T]bool{}
		for _, text := range splitList(v.text) {
			item, err := parse(text)
			if err != nil {
				return nil, err
			}
			if seen[item] {
				return nil, fmt.Errorf("%s is listed twice", suggest.Quote(text))
			}
			seen[item] = true
			items = append(items, item)
		}
		return items, nil
	}}
}

// splitList cuts text at the commas outside brackets, and leaves out blank items.
func splitList(text string) []string {
	depth := 0
	var items []string
	start := 0
	for i, r := range text + "," {
		switch {
		case strings.ContainsRune("([{<", r):
			depth++
		case strings.ContainsRune(")]}>", r):
			depth--
		case r == ',' && (depth <= 0 || i == len(text)):
			if item := strings.TrimSpace(text[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

func oneOf(choices ...string) kind[string] {
	return scalar(strings.Join(choices, "|"), func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%s is not a valid value; %s", suggest.Quote(text), advise(text, choices))
	}).offering(choices...)
}

func bounded[T cmp.Ordered](
	placeholder string, parse func(string) (T, error), format func(T) string, least, most T,
) kind[T] {
	return scalar(placeholder, func(text string) (T, error) {
		parsed, err := parse(text)
		switch {
		case err != nil:
		case parsed < least:
			err = fmt.Errorf("%s is too small; the least is %s", suggest.Quote(text), format(least))
		case parsed > most:
			err = fmt.Errorf("%s is too large; the most is %s", suggest.Quote(text), format(most))
		}
		return parsed, err
	})
}

func duration(least, most time.Duration) kind[time.Duration] {
	return bounded("DURATION", parseDuration, FormatDuration, least, most)
}

func size(least, most int64) kind[int64] { return bounded("SIZE", parseSize, FormatSize, least, most) }

func count(least, most int) kind[int] { //nolint:unparam // The bounds read as those of the other kinds do.
	return bounded("N", parseCount, strconv.Itoa, least, most)
}

var (
	boolean = scalar("true|false", func(text string) (bool, error) {
		choice, err := oneOf("true", "false").parse(value{text: text})
		return choice == "true", err
	}).shaped(ShapeBool).offering("true", "false")

	// negated is for a field that is set if its key is false.
	negated = scalar("true|false", func(text string) (bool, error) {
		choice, err := boolean.parse(value{text: text})
		return !choice, err
	}).shaped(ShapeBool).offering("true", "false")

	startingPoint = scalar("WHEN", parseStart).offering("earliest", "latest")

	textMap = kind[map[string]string]{
		shape: ShapeMap, parse: func(v value) (map[string]string, error) { return v.entries, nil },
	}

	folder    = localPath(ShapeFolder, "DIR", "folder")
	localFile = localPath(ShapeFile, "FILE", "file")

	formats = oneOf(spec.FormatJSON, spec.FormatConnectJSON, spec.FormatJSONSchema, spec.FormatAvro,
		spec.FormatProtobuf, spec.FormatRaw)

	expression = scalar("CEL", func(text string) (string, error) {
		_, err := expr.Compile(text)
		return text, err
	})

	secret = kind[auth.Secret]{shape: ShapeSecret, parse: func(v value) (auth.Secret, error) {
		if v.text == "" {
			return auth.Secret{}, errEmpty
		}
		return auth.NewSecret(v.reread), nil
	}}
)

func localPath(shape Shape, placeholder, noun string) kind[string] {
	return kind[string]{shape: shape, placeholder: placeholder, parse: func(v value) (string, error) {
		switch {
		case strings.TrimSpace(v.text) == "":
			return "", errEmpty
		case strings.Contains(v.text, "://"):
			return "", fmt.Errorf("%s is a URL; give the path of a local %s", suggest.Quote(v.text), noun)
		case v.text == "~" || strings.HasPrefix(v.text, "~/"):
			return "", fmt.Errorf("%s starts with ~, which only a shell expands; write ${HOME} instead",
				suggest.Quote(v.text))
		}
		return filepath.Abs(relativeTo(v.base, v.text))
	}}
}

func relativeTo(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
