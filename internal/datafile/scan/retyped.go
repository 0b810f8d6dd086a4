package scan

import (
	"errors"
	"fmt"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/retype/convert"
)

// storedIn returns what to read of a file. That is the projection itself, unless the file has a field that a retype has
// replaced and lacks its successor. A conversion then makes the projection's leaves of the ones that are read.
func (p *Projection) storedIn(reader *file.Reader) (*Projection, *convert.Late, error) {
	if len(p.columns.Replaces) == 0 && len(p.columns.Reserved) == 0 {
		return p, nil, nil
	}
	inFile := p.fieldsIn(reader.MetaData(), false)
	if err := p.checkNotAhead(inFile); err != nil {
		return nil, nil, err
	}
	table := convert.Table{Schema: p.table.Schema, Former: p.table.Former, Columns: p.columns}
	late, err := convert.NewLate(table, inFile)
	if errors.Is(err, convert.ErrNoFormerSchema) {
		// A retype leaves a file in the table if its column has only NULLs, and those need no type.
		late, err = convert.NewLate(table, p.fieldsIn(reader.MetaData(), true))
	}
	if late == nil || !slices.ContainsFunc(p.Layout.Leaves, func(n *column.Node) bool { return late.Changes(n.ID) }) {
		return p, nil, err
	}
	before := p.table
	before.Schema = late.From
	if !p.partial {
		stored, err := All(before, p.options)
		return stored, late, err
	}
	stored, err := Project(before, slices.DeleteFunc(slices.Concat(p.chosen, late.Reads()), func(id int) bool {
		_, found := late.From.FindFieldByID(id)
		return !found
	})...)
	return stored, late, err
}

// checkNotAhead refuses a file that has only the successor of a field of the layout, which would read as NULL. The
// table was then described before its retype finished, or another engine has made an earlier schema current.
func (p *Projection) checkNotAhead(inFile map[int]bool) error {
	for id := range inFile {
		for _, old := range append(p.columns.Predecessors(id), p.columns.Reserved[id]) {
			if node := p.Layout.Node(old); old != 0 && node != nil && !inFile[old] {
				return fmt.Errorf("it has column %q only as a retype made it, with the field id %d, which schema %d "+
					"lacks; make the retype's schema the current one", node.Path, id, p.table.Schema.ID)
			}
		}
	}
	return nil
}

// fieldsIn returns the ids of a file's fields. With onlyFilled, it leaves out those that have no value in any column.
func (p *Projection) fieldsIn(footer *metadata.FileMetaData, onlyFilled bool) map[int]bool {
	ids, m := map[int]bool{}, &matcher{byName: !hasIDs(footer.Schema.Root())}
	var visit func(parent field) (filled bool)
	visit = func(parent field) (filled bool) {
		children, first := childrenOf(parent.Node), parent.first
		if len(children) == 0 {
			return !onlyFilled || !holdsOnlyNulls(footer, first)
		}
		for _, child := range children {
			id, found := m.identify(parent, child, child.Name(), first)
			if child.RepetitionType() == pq.Repetitions.Repeated {
				found.names = parent.names // A name mapping has no entry for the middle level of a list or map.
			}
			first += columnsUnder(child)
			if visit(found) {
				ids[id], filled = true, true
			}
		}
		return filled
	}
	visit(field{Node: footer.Schema.Root(), names: p.names})
	return ids
}

func holdsOnlyNulls(footer *metadata.FileMetaData, index int) bool {
	for _, group := range footer.RowGroups {
		chunk := group.Columns[index].MetaData
		if chunk.Statistics == nil || chunk.Statistics.GetNullCount() != chunk.NumValues {
			return false
		}
	}
	return true
}
