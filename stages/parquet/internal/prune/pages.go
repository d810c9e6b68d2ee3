package prune

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace-go/millrace/internal/errs"
	"github.com/millrace-go/millrace/pipeline"
)

// A RowRange is the rows of a row group from Start up to, but without, End.
type RowRange struct{ Start, End int64 }

// A Page is a data page: its bytes in the file, header included, and its rows.
type Page struct {
	Bytes pipeline.Range
	Rows  RowRange
}

// Pages reads the offset index of a chunk, nested or not, that lies at these
// bytes and has this many rows. It returns nil unless the pages lie in order
// inside the chunk and cover its rows.
func Pages(offsetIndex []byte, chunk pipeline.Range, rows int64) []Page {
	var locations []*metadata.PageLocation
	if !survives(func() { locations = metadata.NewOffsetIndex(offsetIndex, nil, nil).GetPageLocations() }) {
		return nil
	}
	if len(locations) == 0 || locations[0].FirstRowIndex != 0 || chunk.Offset < 0 {
		return nil
	}
	pages, free := make([]Page, len(locations)), chunk.Offset
	for i, l := range locations {
		page := Page{pipeline.Range{Offset: l.Offset, Length: int64(l.CompressedPageSize)}, RowRange{l.FirstRowIndex, rows}}
		if i+1 < len(locations) {
			page.Rows.End = locations[i+1].FirstRowIndex
		}
		if page.Rows.Start >= page.Rows.End || l.Offset < free || page.Bytes.Length <= 0 || l.Offset-chunk.Offset > chunk.Length-page.Bytes.Length {
			return nil
		}
		pages[i], free = page, l.Offset+page.Bytes.Length
	}
	return pages
}

// survives runs one of arrow-go's index parsers, which panic on bad bytes.
// Thrift refuses a list longer than the bytes left, which bounds what they allocate.
func survives(parse func()) bool {
	return errs.Catch(func() error { parse(); return nil }) == nil
}

// IndexRanges returns where a chunk's column index and offset index lie, if it has both.
func (c *Column) IndexRanges(group int) (columnIndex, offsetIndex pipeline.Range, ok bool) {
	chunk, ok := c.chunk(group)
	columnIndex, offsetIndex = chunk.ColumnIndex, chunk.OffsetIndex
	return columnIndex, offsetIndex, ok && min(columnIndex.Offset, columnIndex.Length, offsetIndex.Offset, offsetIndex.Length) > 0
}

// An Index describes each page of a chunk.
type Index struct {
	column *Column
	ends   []int64 // of each page's rows
	facts  []facts
}

// Index reads a chunk's column index and offset index, and keeps neither. It returns nil if they cannot be used.
func (c *Column) Index(group int, columnIndex, offsetIndex []byte) *Index {
	chunk, ok := c.chunk(group)
	if !ok {
		return nil
	}
	pages := Pages(offsetIndex, pipeline.Range{Length: math.MaxInt64}, chunk.Values)
	var raw metadata.ColumnIndex
	if !survives(func() { raw = rawIndex(columnIndex) }) || pages == nil || len(raw.GetNullPages()) != len(pages) {
		return nil
	}
	nulls, nans := raw.GetNullCounts(), raw.(interface{ GetNanCounts() []int64 }).GetNanCounts()
	count := func(counts []int64, i int) *int64 {
		if len(counts) != len(pages) {
			return nil
		}
		return &counts[i]
	}
	index := &Index{column: c}
	for i, page := range pages {
		claimed := claim{rows: page.Rows.End - page.Rows.Start, nulls: count(nulls, i), nans: count(nans, i)}
		// Writers also call a page null if they have no bounds for it, so only a count proves it.
		switch nullPage := raw.GetNullPages()[i]; {
		case claimed.nulls != nil && nullPage != (*claimed.nulls == claimed.rows):
			claimed = claim{}
		case !nullPage && c.ordered:
			claimed.min, claimed.max = raw.GetMinValues()[i], raw.GetMaxValues()[i]
		}
		index.ends, index.facts = append(index.ends, page.Rows.End), append(index.facts, c.facts(claimed))
	}
	return index
}

// rawIndex parses a column index as one of byte arrays, whose bounds arrow-go leaves as they are.
func rawIndex(data []byte) metadata.ColumnIndex {
	descr := schema.NewColumn(schema.NewByteArrayNode("bounds", parquet.Repetitions.Required, -1), 0, 0)
	return metadata.NewColumnIndex(descr, data, nil, nil).(*metadata.TypedColumnIndex[parquet.ByteArray]).ColumnIndex
}

// Rows returns the ranges of a row group of this many rows that may pass f, in
// order and not touching. Indexes holds one for each of f's Fields, or nil
// where there is none; for such a field, chunk describes the whole row group.
func Rows(f pipeline.Filter, rows int64, indexes []*Index, chunk func(field []string) (pipeline.Summary, bool)) []RowRange {
	fields := f.Fields()
	cursors := make([]cursor, len(fields))
	for i, field := range fields {
		if cursors[i].index = indexes[i]; indexes[i] == nil {
			cursors[i].end = rows
			cursors[i].summary, cursors[i].known = chunk(field)
		}
	}
	summary := func(field []string) (pipeline.Summary, bool) {
		c := &cursors[slices.IndexFunc(fields, func(other []string) bool { return slices.Equal(field, other) })]
		return c.summary, c.known
	}
	// Columns have different page boundaries. Between two of any column's, each has one page.
	var kept []RowRange
	for start, end := int64(0), rows; start < rows; start, end = end, rows {
		for i := range cursors {
			cursors[i].reach(start)
			end = min(end, cursors[i].end)
		}
		switch last := len(kept) - 1; {
		case f.Judge(summary) == pipeline.NoRows:
		case last >= 0 && kept[last].End == start:
			kept[last].End = end
		default:
			kept = append(kept, RowRange{start, end})
		}
	}
	return kept
}

// A cursor holds the summary of one column's current page.
type cursor struct {
	index   *Index
	next    int
	end     int64
	summary pipeline.Summary
	known   bool
}

func (c *cursor) reach(row int64) {
	if row == c.end {
		c.end, c.summary, c.known = c.index.ends[c.next], c.index.column.summary(c.index.facts[c.next]), true
		c.next++
	}
}
