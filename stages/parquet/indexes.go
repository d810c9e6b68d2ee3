package parquet

import (
	"context"

	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/stages/parquet/internal/prune"
)

const (
	// maxIndexBytes bounds a file's page indexes, and its bloom filters, that are read
	// ahead of its splits. They stay in the budget until the last split is decoded.
	maxIndexBytes = 2 << 20
	// smallFile is a size that the runtime fetches in one piece.
	smallFile = 1 << 20
)

// indexes holds a row group's bytes for each of the filter's fields. A slice is nil if no field has any.
type indexes struct{ blooms, columns [][]byte }

// A lateBloom is a bloom filter that is left for the split to fetch.
type lateBloom struct {
	pipeline.Range
	field int
}

// An indexReader collects the indexes that the row groups want, to read them in one round trip.
type indexReader struct {
	*file
	ranges                []pipeline.Range
	into                  []*[]byte
	pageBytes, bloomBytes int64
	// avoidable is the bytes that the indexes could save.
	avoidable int64
	unheld    bool
}

func (r *indexReader) inFile(at pipeline.Range) bool {
	return at.Offset > 0 && at.Length > 0 && at.Length <= r.start-at.Offset
}

// add asks for a range unless it is misplaced, or would take the total past its bound.
func (r *indexReader) add(at pipeline.Range, into *[]byte, total *int64) bool {
	if !r.inFile(at) || *total+at.Length > maxIndexBytes {
		return false
	}
	*total += at.Length
	r.ranges, r.into = append(r.ranges, at), append(r.into, into)
	r.unheld = r.unheld || at.Offset < r.size-r.held
	return true
}

func (r *indexReader) want(g *group, wanted *indexes) {
	if !g.test && spanRows(g.spans) == g.rows {
		return
	}
	size := planFetch(g.lead, g.spans).size() + planFetch(g.rest, g.spans).size()
	r.avoidable += size
	if g.test {
		r.wantBlooms(g, wanted, size)
		r.wantColumnIndexes(g, wanted)
	}
	for _, chunks := range [][]chunk{g.lead, g.rest} {
		for i := range chunks {
			r.add(chunks[i].indexAt, &chunks[i].offsetIndex, &r.pageBytes)
		}
	}
}

func (r *indexReader) wantColumnIndexes(g *group, wanted *indexes) {
	for i, c := range g.claims {
		if c == nil {
			continue
		}
		if at, _, ok := c.IndexRanges(g.index); ok {
			r.add(at, slot(&wanted.columns, len(g.claims), i), &r.pageBytes)
		}
	}
}

func slot(list *[][]byte, length, i int) *[]byte {
	if *list == nil {
		*list = make([][]byte, length)
	}
	return &(*list)[i]
}

func (r *indexReader) wantBlooms(g *group, wanted *indexes, size int64) {
	for _, field := range prune.BloomFields(g.Filter, g.summaries(nil)) {
		if i := g.fieldIndex(field); g.claims[i] != nil {
			// A bloom filter can be larger than the data that it stands for.
			if at, ok := g.claims[i].BloomRange(g.index); ok && (at.Length <= size || r.size <= smallFile) {
				r.wantBloom(g, wanted, i, at)
			}
		}
	}
}

func (r *indexReader) wantBloom(g *group, wanted *indexes, field int, at pipeline.Range) {
	if !r.add(at, slot(&wanted.blooms, len(g.claims), field), &r.bloomBytes) && r.inFile(at) && at.Length <= 2*maxIndexBytes {
		g.lateBlooms = append(g.lateBlooms, lateBloom{at, field})
	}
}

// wantWholeBlooms asks again for the bloom filters whose length only their own header gave.
func (r *indexReader) wantWholeBlooms(g *group, wanted *indexes) {
	for i, head := range wanted.blooms {
		if length := prune.BloomLength(head); length > int64(len(head)) {
			at, _ := g.claims[i].BloomRange(g.index)
			r.wantBloom(g, wanted, i, pipeline.Range{Offset: at.Offset, Length: length})
		}
	}
}

// pays reports whether the indexes are at hand, or can save more than their round trip costs.
func (r *indexReader) pays() bool {
	return !r.unheld || r.size <= smallFile || r.avoidable > smallFetch
}

func (r *indexReader) read(ctx context.Context) error {
	if len(r.ranges) == 0 {
		return nil
	}
	parts, err := r.in.Read(ctx, r.ranges...)
	if err != nil {
		return err
	}
	for i, part := range parts {
		*r.into[i] = part
	}
	r.ranges, r.into = nil, nil
	return nil
}
