// Package fieldpath writes and reads the paths by which a row's rescued values are keyed, such as `items[2].price` and
// `labels["app.kubernetes.io/name"]`. Tables store these paths, so their form may never change. It is pure.
package fieldpath

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// Step leads from an object or a map to the value of Key or, if Index is not negative, from a list to an element.
type Step struct {
	Key   string
	Index int
}

// Key returns the step to a key's value.
func Key(key string) Step { return Step{Key: key, Index: -1} }

// Append adds a step to a path, which may be empty. A key must be valid UTF-8.
func Append(path []byte, step Step) []byte {
	switch {
	case step.Index >= 0:
		return append(strconv.AppendInt(append(path, '['), int64(step.Index), 10), ']')
	case step.Key == "" || strings.ContainsAny(step.Key, ".["):
		quoted := bytes.NewBuffer(append(path, '['))
		encoder := json.NewEncoder(quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(step.Key) // A string always encodes.
		return append(bytes.TrimSuffix(quoted.Bytes(), []byte("\n")), ']')
	case len(path) > 0:
		path = append(path, '.')
	}
	return append(path, step.Key...)
}

// Parse returns a path's steps, or false if it is not a path.
func Parse(path string) (steps []Step, ok bool) {
	for path != "" {
		var step Step
		if inner, bracketed := strings.CutPrefix(path, "["); bracketed {
			step, path, ok = parseBracketed(inner)
		} else if key, dotted := strings.CutPrefix(path, "."); dotted == (len(steps) > 0) {
			end := strings.IndexAny(key+".", ".[")
			step, path, ok = Key(key[:end]), key[end:], end > 0
		} else {
			ok = false
		}
		if !ok {
			return nil, false
		}
		steps = append(steps, step)
	}
	return steps, ok
}

func parseBracketed(text string) (step Step, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		digits, rest, closed := strings.Cut(text, "]")
		index, err := strconv.ParseUint(digits, 10, 31)
		return Step{Index: int(index)}, rest, closed && err == nil
	}
	var key string
	decoder := json.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&key)
	rest, closed := strings.CutPrefix(text[decoder.InputOffset():], "]")
	return Key(key), rest, closed && err == nil
}
