// Package filelist writes and reads a [control.FileList] one file at a time, so that a list of any
// length takes little memory.
package filelist

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// ErrMalformed says that the bytes are not a file list, and that reading them again will not help.
var ErrMalformed = errors.New("it is not a file list")

const ending = "]}"

// opening is what precedes the first file.
func opening() []byte {
	return bytes.TrimSuffix(control.Encode(&control.FileList{Files: []control.File{}}), []byte(ending))
}

// Writer writes the bytes that [control.Encode] would.
type Writer struct {
	out   *bufio.Writer
	count int
}

// NewWriter starts a list.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10)}
	// Flush reports any error.
	_, _ = w.out.Write(opening())
	return w
}

// Add appends a file.
func (w *Writer) Add(file control.File) error {
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	w.count++
	if w.count > 1 {
		_ = w.out.WriteByte(',') // Flush reports any error.
	}
	_, err = w.out.Write(data)
	return err
}

// Finish ends the list.
func (w *Writer) Finish() error {
	_, _ = w.out.WriteString(ending) // Flush reports any error.
	return w.out.Flush()
}

// source records a read error, so that it is not mistaken for a malformed list.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(data []byte) (int, error) {
	n, err := s.Reader.Read(data)
	if err != nil && err != io.EOF {
		s.err = err
	}
	return n, err
}

// Read yields the files of a list. After an error, which comes last, discard the files. The error is a read error,
// a [*ledger.UnmetError], or wraps [ErrMalformed].
func Read(in io.Reader) iter.Seq2[control.File, error] {
	return func(yield func(control.File, error) bool) {
		from, wanted := &source{Reader: in}, true
		take := func(file control.File) bool {
			wanted = wanted && yield(file, nil)
			return wanted
		}
		head, err := decode(json.NewDecoder(readUsual(from, take)), take)
		switch {
		case !wanted:
		case from.err != nil:
			yield(control.File{}, from.err)
		case len(head.Unmet()) > 0:
			yield(control.File{}, &ledger.UnmetError{Requires: head.Unmet()})
		case err != nil:
			yield(control.File{}, fmt.Errorf("%w: %w", ErrMalformed, err))
		case head.Type != "file_list":
			yield(control.File{}, fmt.Errorf("%w: its type is %.40q", ErrMalformed, head.Type))
		}
	}
}

// decode passes each file to take. It stops if take returns false, or if the header requires a newer reader.
func decode(in *json.Decoder, take func(control.File) bool) (head control.Header, err error) {
	if err := expect(in, json.Delim('{')); err != nil {
		return head, err
	}
	for in.More() && len(head.Unmet()) == 0 {
		key, err := in.Token()
		switch {
		case err != nil:
		case key == "type":
			err = in.Decode(&head.Type)
		case key == "requires":
			err = in.Decode(&head.Requires)
		case key == "files":
			err = decodeFiles(in, take)
		default:
			err = in.Decode(new(json.RawMessage))
		}
		if err != nil {
			return head, err
		}
	}
	if err := expect(in, json.Delim('}')); err != nil {
		return head, err
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return head, errors.New("something follows its end")
	}
	return head, nil
}

func decodeFiles(in *json.Decoder, take func(control.File) bool) error {
	if err := expect(in, json.Delim('[')); err != nil {
		return err
	}
	for in.More() {
		var file control.File
		if err := in.Decode(&file); err != nil {
			return err
		}
		if !take(file) {
			return io.EOF
		}
	}
	return expect(in, json.Delim(']'))
}

func expect(in *json.Decoder, want json.Delim) error {
	token, err := in.Token()
	if err == nil && token != want {
		return fmt.Errorf("expected %s, and found %.40q", want, fmt.Sprint(token))
	}
	return err
}
