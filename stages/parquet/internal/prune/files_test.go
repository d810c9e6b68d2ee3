package prune_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/google/go-cmp/cmp"

	"github.com/millrace-go/millrace/internal/columns"
	"github.com/millrace-go/millrace/internal/errs"
	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/pipeline/filter"
	"github.com/millrace-go/millrace/stages/internal/predicate"
	"github.com/millrace-go/millrace/stages/internal/predicate/keys"
	"github.com/millrace-go/millrace/stages/parquet/internal/prune"
)

// A sample is a file, as arrow-go reads it.
type sample struct {
	data   []byte
	reader *pqarrow.FileReader
}

func open(data []byte) sample {
	return sample{data, must(pqarrow.NewFileReader(must(file.NewParquetReader(bytes.NewReader(data))), pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))}
}

// write makes a row group of 1000 rows. Row gives each one's JSON.
func write(fields string, row func(i int) string) sample {
	schema := arrow.NewSchema(must(columns.ParseType("struct<"+fields+">")).(*arrow.StructType).Fields(), nil)
	rows := make([]string, 1000)
	for i := range rows {
		rows[i] = row(i)
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	properties := parquet.NewWriterProperties(parquet.WithPageIndexEnabled(true), parquet.WithBloomFilterEnabled(true), parquet.WithBloomFilterNDV(1000),
		parquet.WithDictionaryDefault(false), parquet.WithDataPageSize(400), parquet.WithBatchSize(10))
	var out bytes.Buffer
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{must(batch, err)})
	must(0, pqarrow.WriteTable(table, &out, 1000, properties, pqarrow.DefaultWriterProps()))
	return open(out.Bytes())
}

func (s sample) column(field int) *prune.Column {
	f, meta := s.reader.Manifest.Fields[field], s.reader.ParquetReader().MetaData()
	return prune.NewColumn(parsed(meta), meta.WriterVersion(), f.ColIndex, meta.Schema.Column(f.ColIndex), f.Field.Type)
}

func (s sample) bytes(r pipeline.Range) []byte { return s.data[r.Offset:][:r.Length] }

func (s sample) bloom(c *prune.Column, group int) []byte {
	r, ok := c.BloomRange(group)
	if !ok {
		return nil
	}
	r.Length = prune.BloomLength(s.bytes(r))
	return s.bytes(r)
}

func (s sample) indexes(c *prune.Column, group int) (columnIndex, offsetIndex []byte) {
	if a, b, ok := c.IndexRanges(group); ok {
		return s.bytes(a), s.bytes(b)
	}
	return nil, nil
}

func (s sample) bind(text string) pipeline.Filter {
	return must(predicate.Bind(must(filter.Parse(text)), must(s.reader.Schema()), nil))
}

func (s sample) named(field []string) *prune.Column {
	return s.column(must(s.reader.Schema()).FieldIndices(field[0])[0])
}

func (s sample) summary(field []string) (pipeline.Summary, bool) {
	return s.named(field).Summary(0), true
}

// A witness is a filter that checks each page's summary against its values.
type witness struct {
	pipeline.Filter
	see func(pipeline.Summary)
}

func (witness) Fields() [][]string { return [][]string{{"x"}} }

func (w witness) Judge(summary func([]string) (pipeline.Summary, bool)) pipeline.Verdict {
	s, _ := summary([]string{"x"})
	w.see(s)
	return pipeline.SomeRows
}

// checkTrue fails if the summary is false of any of the values.
func checkTrue(t *testing.T, s pipeline.Summary, values arrow.Array) {
	t.Helper()
	l := keys.LayoutOf(values.DataType())
	for i := range values.Len() {
		key, valid := keys.At(values, i)
		wrong := valid && s.AllNulls || !valid && s.NoNulls || valid && s.MayContain != nil && !s.MayContain(values, i)
		if l.Class == keys.Float && key == l.NaN() {
			wrong = wrong || s.NoNaNs
		} else if valid && s.Bounds != nil {
			low, _ := keys.At(s.Bounds, 0)
			high, capped := keys.At(s.Bounds, 1)
			wrong = wrong || key < low || capped && key > high || !arrow.TypeEqual(s.Bounds.DataType(), values.DataType())
		}
		if wrong {
			t.Errorf("%s of type %s contradicts %s", values.ValueStr(i), values.DataType(), describe(s))
			return
		}
	}
}

// checkClaims checks all that is said of the flat columns, and counts the bounds, bloom filters and pages.
func (s sample) checkClaims(t *testing.T) (seen [3]int) {
	for field, f := range s.reader.Manifest.Fields {
		if !f.IsLeaf() {
			continue
		}
		for group := range s.reader.ParquetReader().NumRowGroups() {
			var values arrow.Array
			if err := errs.Catch(func() error {
				values = must(s.reader.RowGroup(group).Column(field).Read(context.Background())).Chunk(0)
				return nil
			}); err != nil {
				t.Logf("arrow-go cannot read %s: %v", f.Field.Name, err)
				continue
			}
			c := s.column(field)
			summary := c.Summary(group)
			if summary.Bounds != nil {
				seen[0]++
			}
			if summary.MayContain = c.Bloom(s.bloom(c, group)); summary.MayContain != nil {
				seen[1]++
			}
			checkTrue(t, summary, values)
			checkTrue(t, c.FileSummary(), values)
			seen[2] += s.checkPages(t, c, group, values)
		}
	}
	return seen
}

func (s sample) checkPages(t *testing.T, c *prune.Column, group int, values arrow.Array) (n int) {
	columnIndex, offsetIndex := s.indexes(c, group)
	if index := c.Index(group, columnIndex, offsetIndex); index != nil {
		pages := prune.Pages(offsetIndex, pipeline.Range{Length: int64(len(s.data))}, int64(values.Len()))
		prune.Rows(witness{see: func(summary pipeline.Summary) {
			checkTrue(t, summary, array.NewSlice(values, pages[n].Rows.Start, pages[n].Rows.End))
			n++
		}}, int64(values.Len()), []*prune.Index{index}, nil)
	}
	return n
}

func TestClaimsHoldInEveryType(t *testing.T) {
	for name, format := range map[string]string{
		"int8": "-%d", "uint16": "%d", "uint32": "42949671%02d", "int64": "-%d", "float16": "-%d", "float32": "%d.5", "float64": "-%d",
		"decimal(5,1)": `"-%d.5"`, "decimal(30,1)": `"%d.5"`, "string": `"é%d"`, "fixed_size_binary[3]": `"//%02d"`,
		"date32": "%d", "timestamp[us]": "%d", "time32[ms]": "%d",
	} {
		t.Run(name, func(t *testing.T) {
			s := write("x: "+name, func(i int) string {
				if i > 200 && i < 500 {
					return "{}"
				}
				return fmt.Sprintf(`{"x":`+format+`}`, i/10)
			})
			if seen := s.checkClaims(t); slices.Min(seen[:]) == 0 {
				t.Errorf("bounds, bloom filters and pages seen: %v", seen)
			}
		})
	}
}

func TestClaimsHoldInOtherWritersFiles(t *testing.T) {
	paths := must(filepath.Glob("../../../../../shared/parquet-testing/*.parquet"))
	if len(paths) == 0 {
		t.Skip("the apache/parquet-testing files are not there")
	}
	var total [3]int
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var s sample
			if err := errs.Catch(func() error { s = open(must(os.ReadFile(path))); return nil }); err != nil {
				t.Skipf("arrow-go cannot open it: %v", err)
			}
			for i, n := range s.checkClaims(t) {
				total[i] += n
			}
		})
	}
	if t.Logf("bounds, bloom filters and pages seen: %v", total); slices.Min(total[:]) == 0 {
		t.Fail()
	}
}

// evens has pages of 50 rows in a and of 100 in b.
func evens() sample {
	return write("a: int64 not null, b: int32 not null", func(i int) string { return fmt.Sprintf(`{"a":%d,"b":%d}`, 2*i, -i) })
}

func TestBloomFilters(t *testing.T) {
	s := evens()
	for text, want := range map[string][][]string{
		"a = 3": {{"a"}}, "a in (3, 5) and b = -1": {{"a"}, {"b"}}, "a = 3 or b < -1": nil, "a = 5000": nil, "a > 3": nil, "a != 3": nil,
	} {
		if got := prune.BloomFields(s.bind(text), s.summary); !cmp.Equal(got, want) {
			t.Errorf("%s: wants the bloom filters of %v, not %v", text, got, want)
		}
	}
	c, ruledOut := s.column(0), 0
	summary := pipeline.Summary{MayContain: c.Bloom(s.bloom(c, 0))}
	for odd := 1; odd < 200; odd += 2 {
		if s.bind(fmt.Sprint("a = ", odd)).Judge(func([]string) (pipeline.Summary, bool) { return summary, true }) == pipeline.NoRows {
			ruledOut++
		}
	}
	if ruledOut < 90 {
		t.Errorf("only %d of 100 absent values were ruled out", ruledOut)
	}
	whole := s.bloom(c, 0)
	otherHash, empty := bytes.Clone(whole), bytes.Clone(whole)
	otherHash[8] = 0x2c
	clear(empty[16:])
	for i, data := range [][]byte{nil, whole[:5], whole[:len(whole)-1], otherHash, empty} {
		if c.Bloom(data) != nil {
			t.Errorf("bad bloom filter %d was believed", i)
		}
	}
}

func TestRowsAcrossDifferentPageBoundaries(t *testing.T) {
	s := evens()
	for text, want := range map[string][]prune.RowRange{
		"a = 250":                {{100, 150}},
		"b = -125":               {{100, 200}},
		"a >= 300 and b > -250":  {{150, 300}},
		"a < 10 or b = -950":     {{0, 50}, {900, 1000}},
		"a = 250 and b = -950":   nil,
		"a is null or b is null": nil,
		"a != 7":                 {{0, 1000}},
	} {
		f := s.bind(text)
		var indexes []*prune.Index
		for _, field := range f.Fields() {
			columnIndex, offsetIndex := s.indexes(s.named(field), 0)
			indexes = append(indexes, s.named(field).Index(0, columnIndex, offsetIndex))
		}
		if got := prune.Rows(f, 1000, indexes, s.summary); !cmp.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
	columnIndex, offsetIndex := s.indexes(s.column(0), 0)
	got := prune.Rows(s.bind("a = 250 or b > 0"), 1000, []*prune.Index{s.column(0).Index(0, columnIndex, offsetIndex), nil}, s.summary)
	if want := []prune.RowRange{{100, 150}}; !cmp.Equal(got, want) {
		t.Errorf("with one index: got %v, want %v", got, want)
	}
}

func TestBadIndexesPruneNothing(t *testing.T) {
	s := evens()
	c := s.column(0)
	columnIndex, offsetIndex := s.indexes(c, 0)
	otherColumns, _ := s.indexes(s.column(1), 0)
	chunk := must(s.reader.ParquetReader().MetaData().RowGroup(0).ColumnChunk(0))
	place := pipeline.Range{Offset: chunk.DataPageOffset(), Length: chunk.TotalCompressedSize()}
	if pages := prune.Pages(offsetIndex, place, 1000); len(pages) != 20 || pages[0].Bytes.Offset != place.Offset {
		t.Fatalf("got pages %v", pages)
	}
	if prune.Pages(offsetIndex, place, 950) != nil || prune.Pages(offsetIndex, pipeline.Range{Offset: place.Offset, Length: place.Length - 1}, 1000) != nil {
		t.Error("pages outside the chunk were believed")
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	const fiftyMillion = "\x80\xe1\xeb\x17"
	for i, data := range []string{
		"", "\x00", string(columnIndex[:len(columnIndex)/2]), string(offsetIndex[:len(offsetIndex)/2]), string(otherColumns), strings.Repeat("\xfc", 1000),
		"\x19\xfc" + fiftyMillion, "\x19\xf1" + fiftyMillion, "\x29\xf8" + fiftyMillion, "\x29\x18" + fiftyMillion, "\x29\xf0" + fiftyMillion, "\x59\xf6" + fiftyMillion,
	} {
		if c.Index(0, []byte(data), offsetIndex) != nil || c.Index(0, columnIndex, []byte(data)) != nil {
			t.Errorf("bad index %d was believed", i)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("bad indexes took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func FuzzIndexes(f *testing.F) {
	s := evens()
	c, where := s.column(0), s.bind("a = 250")
	columnIndex, offsetIndex := s.indexes(c, 0)
	f.Add(columnIndex, offsetIndex)
	f.Add(s.bloom(c, 0), offsetIndex)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		summary := func([]string) (pipeline.Summary, bool) { return pipeline.Summary{MayContain: c.Bloom(first)}, true }
		end := int64(-1)
		for _, r := range prune.Rows(where, 1000, []*prune.Index{c.Index(0, first, second)}, summary) {
			if r.Start <= end || r.End <= r.Start || r.End > 1000 {
				t.Errorf("range %v after row %d", r, end)
			}
			end = r.End
		}
	})
}
