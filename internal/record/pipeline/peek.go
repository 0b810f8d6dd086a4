package pipeline

import (
	"slices"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/shape"
)

// This file finds the fields that routing reads, with as little decoding as it can.

// watch tells a source which fields its rule reads.
func (s *source) watch(fields []expr.Field) {
	for _, field := range fields {
		if field.Root == expr.Value {
			s.watched = append(s.watched, field.Path)
		}
	}
	if s.watched == nil || slices.ContainsFunc(s.watched, func(path []string) bool { return len(path) == 0 }) {
		s.watched = nil
		return
	}
	s.excerpt, s.scans = shape.NewExcerpt(s.watched), map[decode.Writer]decode.Shortcut{}
}

// peek is a [route.Peek].
func (p *Pipeline) peek(rule *route.Rule, values []*decode.Value) (recordErr *column.RecordError, _ error) {
	defer catch(&recordErr)
	from, record := p.sources[rule.Index], p.record
	if recordErr := record.checkSize(from.recordSize); recordErr != nil {
		return recordErr, nil
	}
	excerpt := p.excerptFor(rule)
	for i, field := range rule.Fields {
		root := excerpt
		if field.Root == expr.Key || excerpt == nil {
			partOf := from.valueOf
			if field.Root == expr.Key {
				partOf = from.keyOf
			}
			part := partOf(record)
			if part.need != nil {
				return nil, fetchError{part.need}
			}
			if part.recordErr != nil {
				return part.recordErr, nil
			}
			root = part.root
		}
		values[i] = exactlyAt(root, field.Path)
	}
	return nil, nil
}

// excerptFor returns the part of the current value that a rule reads, or nil if the value must be decoded. If the
// rule's table will probably get the record, the same reading makes its row.
func (p *Pipeline) excerptFor(rule *route.Rule) *decode.Value {
	from := p.sources[rule.Index]
	if from.watched == nil {
		return nil
	}
	if target := rule.Static(); target != nil && target.Rule == rule {
		t := p.destinations[target.Index].main
		t.favour = max(t.favour-1, -maxFavour)
		if t.favour >= 0 {
			if binding := p.convertEarly(target); binding != nil && binding.Watches {
				return binding.Excerpt.Value()
			}
		}
	}
	return from.scan(p.record)
}

// scan checks a value and returns its watched fields, or nil.
func (s *source) scan(record *Record) *decode.Value {
	writer, body := s.split(record)
	if writer == nil {
		return nil
	}
	shortcut, known := s.scans[writer]
	if !known {
		if len(s.scans) == maxShortcuts {
			clear(s.scans)
		}
		shortcut = writer.Shortcut(s.excerpt.Alone())
		s.scans[writer] = shortcut
	}
	s.scratch.Reset()
	// The tree has only some of the values, so a record near the limit on those needs the general path.
	if shortcut == nil || !shortcut.Append(s.scratch, nil, body) || !s.scratch.Fits(2*s.scratch.Len()) {
		return nil
	}
	return s.excerpt.Value()
}
