package filelist

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"

	"github.com/icefence/icefence/control"
)

// A round may list thousands of files, each with the metrics of every column. encoding/json takes longer to read a
// file's entry than a worker takes to encode a small file's rows. So the usual entries, in exactly the form that
// [Writer] gives them, are read here. encoding/json takes over at the first other one.

// usualBytes is the longest entry that is sure to be read here.
const usualBytes = 16 << 10

// readUsual passes the list's first files to take, for as long as they are usual and take returns true. It returns a
// list of the other files.
func readUsual(from io.Reader, take func(control.File) bool) io.Reader {
	in, head := bufio.NewReaderSize(from, 4*usualBytes), opening()
	if start, _ := in.Peek(len(head)); !bytes.Equal(start, head) {
		return in
	}
	_, _ = in.Discard(len(head)) // These bytes are buffered, as are those below.
	for {
		window, _ := in.Peek(max(in.Buffered(), usualBytes))
		p := parser{rest: window}
		// The last file is left too, since the others must be followed by one.
		if file := p.file(); p.failed || !p.skip(",") || !bytes.HasPrefix(p.rest, []byte("{")) || !take(file) {
			return io.MultiReader(bytes.NewReader(head), in)
		}
		_, _ = in.Discard(len(window) - len(p.rest))
	}
}

// parser reads JSON without spaces, escapes or negative numbers. After it has failed, its results mean nothing.
type parser struct {
	rest   []byte
	failed bool
}

func (p *parser) skip(text string) bool {
	if p.failed || len(p.rest) < len(text) || string(p.rest[:len(text)]) != text {
		return false
	}
	p.rest = p.rest[len(text):]
	return true
}

func (p *parser) expect(text string) *parser {
	p.failed = !p.skip(text)
	return p
}

func (p *parser) number() (n int64) {
	digits := 0
	for ; digits < len(p.rest) && p.rest[digits]-'0' <= 9; digits++ {
		n = 10*n + int64(p.rest[digits]-'0')
	}
	p.failed = p.failed || digits == 0 || digits > 18 || digits > 1 && p.rest[0] == '0'
	p.rest = p.rest[digits:]
	return n
}

func (p *parser) text() []byte {
	p.expect(`"`)
	end := 0
	for end < len(p.rest) && p.rest[end]-' ' <= '~'-' ' && p.rest[end] != '"' && p.rest[end] != '\\' {
		end++
	}
	text := p.rest[:end]
	p.rest = p.rest[end:]
	p.expect(`"`)
	return text
}

func (p *parser) binary() []byte {
	data, err := base64.StdEncoding.AppendDecode([]byte{}, p.text())
	p.failed = p.failed || err != nil
	return data
}

// list reads the items of an array whose key and bracket are given, if it is there.
func (p *parser) list(start string, item func()) {
	if p.skip(start) {
		for item(); p.skip(","); {
			item()
		}
		p.expect("]")
	}
}

func (p *parser) file() (f control.File) {
	f.Path = string(p.expect(`{"path":`).text())
	f.Content = string(p.expect(`,"content":`).text())
	f.SchemaID = int(p.expect(`,"schema_id":`).number())
	f.SpecID = int(p.expect(`,"spec_id":`).number())
	p.list(`,"partition":[`, func() {
		var value []byte
		if !p.skip("null") {
			value = p.binary()
		}
		f.Partition = append(f.Partition, value)
	})
	f.Rows = p.expect(`,"rows":`).number()
	f.Bytes = p.expect(`,"bytes":`).number()
	p.list(`,"split_offsets":[`, func() { f.SplitOffsets = append(f.SplitOffsets, p.number()) })
	p.list(`,"columns":[`, func() {
		if f.Columns == nil {
			end := max(bytes.IndexByte(p.rest, ']'), 0)
			f.Columns = make([]control.ColumnStats, 0, bytes.Count(p.rest[:end], []byte("{")))
		}
		f.Columns = append(f.Columns, p.column())
	})
	p.expect("}")
	return f
}

func (p *parser) column() (c control.ColumnStats) {
	c.FieldID = int(p.expect(`{"id":`).number())
	c.Bytes = p.expect(`,"bytes":`).number()
	if p.skip(`,"values":`) {
		c.Values = new(p.number())
	}
	if p.skip(`,"nulls":`) {
		c.Nulls = new(p.number())
	}
	if p.skip(`,"nans":`) {
		c.NaNs = new(p.number())
	}
	if p.skip(`,"lower":`) {
		c.Lower = p.binary()
	}
	if p.skip(`,"upper":`) {
		c.Upper = p.binary()
	}
	p.expect("}")
	return c
}
