package prune_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace-go/millrace/internal/columns"
	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/stages/parquet/internal/prune"
	"github.com/millrace-go/millrace/stages/parquet/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// create and grow make values of types that arrow-go does not let others name.
func create[T any](p **T) *T {
	*p = new(T)
	return *p
}

func grow[T any](list *[]*T) *T {
	*list = append(*list, new(T))
	return (*list)[len(*list)-1]
}

func plain(value any) []byte {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return []byte(value)
	}
	return must(binary.Append(nil, binary.LittleEndian, value))
}

// A chunk is the statistics of ten rows.
type chunk struct {
	min, max        any
	nulls, nans     *int64
	deprecated, cut bool
}

type leaf struct {
	physical parquet.Type
	logical  schema.LogicalType
	width    int
	arrow    string
}

type footer struct {
	writer, order string
	repetition    parquet.Repetition
}

func column(l leaf, f footer, chunks ...chunk) *prune.Column {
	meta := &metadata.FileMetaData{}
	create(&meta.FileMetaData)
	switch f.order {
	case "":
		create(&grow(&meta.ColumnOrders).TYPE_ORDER)
	case "total":
		create(&grow(&meta.ColumnOrders).IEEE_754_TOTAL_ORDER)
	case "unknown":
		create(&grow(&meta.ColumnOrders).INT96_TIMESTAMP_ORDER)
	}
	for _, c := range chunks {
		group := grow(&meta.RowGroups)
		m := create(&grow(&group.Columns).MetaData)
		group.NumRows, m.NumValues = 10, 10
		setInt(&m.Type, int64(l.physical))
		s := create(&m.Statistics)
		s.NullCount, s.NanCount, s.IsMaxValueExact = c.nulls, c.nans, new(!c.cut)
		if c.deprecated {
			s.Min, s.Max = plain(c.min), plain(c.max)
		} else {
			s.MinValue, s.MaxValue = plain(c.min), plain(c.max)
		}
	}
	node := must(schema.NewPrimitiveNodeLogical("x", parquet.Repetitions.Optional, l.logical, l.physical, l.width, -1))
	var repeats int16
	if f.repetition == parquet.Repetitions.Repeated {
		repeats = 1
	}
	return prune.NewColumn(parsed(meta), metadata.NewAppVersion(f.writer), 0, schema.NewColumn(node, 1, repeats), must(columns.ParseType(l.arrow)))
}

func parsed(meta *metadata.FileMetaData) *wire.Footer {
	footer, _, err := wire.ParseFooter(must(meta.Serialize(context.Background())))
	return must(footer, err)
}

func setInt[T ~int64](p *T, value int64) { *p = T(value) }

func describe(s pipeline.Summary) string {
	text := "?"
	if s.Bounds != nil {
		text = fmt.Sprintf("%s..%s", s.Bounds.ValueStr(0), s.Bounds.ValueStr(1))
	}
	if s.NoNulls {
		text += " no nulls"
	}
	if s.AllNulls {
		text += " all nulls"
	}
	if s.NoNaNs && s.Bounds != nil && arrow.IsFloating(s.Bounds.DataType().ID()) {
		text += " no NaNs"
	}
	return text
}

func TestStatisticsThatLie(t *testing.T) {
	types, none, nan := parquet.Types, schema.NoLogicalType{}, math.NaN()
	var (
		int32s   = leaf{types.Int32, none, -1, "int32"}
		int8s    = leaf{types.Int32, schema.NewIntLogicalType(8, true), -1, "int8"}
		uint32s  = leaf{types.Int32, schema.NewIntLogicalType(32, false), -1, "uint32"}
		doubles  = leaf{types.Double, none, -1, "float64"}
		texts    = leaf{types.ByteArray, schema.StringLogicalType{}, -1, "string"}
		decimals = leaf{types.FixedLenByteArray, schema.NewDecimalLogicalType(4, 2), 2, "decimal(4,2)"}
	)
	millis := func(t string) leaf {
		return leaf{types.Int64, schema.NewTimestampLogicalType(false, schema.TimeUnitMillis), -1, t}
	}
	oneToNine := chunk{min: int32(1), max: int32(9)}
	for _, c := range []struct {
		name string
		leaf
		footer
		chunk
		want string
	}{
		{"absent null count", int32s, footer{}, oneToNine, "1..9"},
		{"no nulls", int32s, footer{}, chunk{nulls: new(int64(0))}, "? no nulls"},
		{"all nulls", int32s, footer{}, chunk{min: "", max: "", nulls: new(int64(10))}, "? all nulls"},
		{"all nulls, yet bounds", int32s, footer{}, chunk{min: int32(1), max: int32(9), nulls: new(int64(10))}, "1..9"},
		{"uncounted nulls", texts, footer{writer: "parquet-cpp-arrow version 5.0.0"}, chunk{nulls: new(int64(0))}, "?"},
		{"repeated", int32s, footer{repetition: parquet.Repetitions.Repeated}, oneToNine, "?"},
		{"inverted", int32s, footer{}, chunk{min: int32(9), max: int32(1)}, "?"},
		{"one-sided", int32s, footer{}, chunk{min: int32(5)}, "5..(null)"},
		{"wrong length", int32s, footer{}, chunk{min: int16(1), max: int32(9)}, "?"},
		{"beyond the type", int8s, footer{}, chunk{min: int32(1), max: int32(200)}, "?"},
		{"narrow", int8s, footer{}, chunk{min: int32(-128), max: int32(127)}, "-128..127"},
		{"unknown order", int32s, footer{order: "unknown"}, oneToNine, "?"},
		{"no order, signed", int32s, footer{order: "absent"}, oneToNine, "1..9"},
		{"no order, text", texts, footer{order: "absent"}, chunk{min: "a", max: "b"}, "?"},
		{"unsigned", uint32s, footer{}, chunk{min: int32(1), max: int32(-1)}, "1..4294967295"},
		{"deprecated, signed", int32s, footer{}, chunk{min: int32(-1), max: int32(9), deprecated: true}, "-1..9"},
		{"deprecated, unsigned", uint32s, footer{}, chunk{min: int32(1), max: int32(9), deprecated: true}, "?"},
		{"deprecated, text", texts, footer{}, chunk{min: "a", max: "b", deprecated: true}, "?"},
		{"deprecated, one text", texts, footer{writer: "parquet-mr version 1.8.1"}, chunk{min: "a", max: "a", deprecated: true}, "a..a"},
		{"reused buffers", texts, footer{writer: "parquet-mr version 1.7.0"}, chunk{min: "a", max: "a", deprecated: true}, "?"},
		{"cut and not rounded up", texts, footer{}, chunk{min: "ab", max: "ab", cut: true}, "ab..ac"},
		{"cut at the top", texts, footer{}, chunk{min: "a", max: "\xff", cut: true}, "a..(null)"},
		{"empty maximum", texts, footer{}, chunk{min: "", max: ""}, "?"},
		{"cut, fixed width", leaf{types.FixedLenByteArray, none, 3, "fixed_size_binary[3]"}, footer{}, chunk{min: "\x00", max: "\x03"}, "AAAA..A///"},
		{"NaN unknown", doubles, footer{}, chunk{min: 1.0, max: 2.0}, "1..2"},
		{"NaN counted", doubles, footer{order: "total"}, chunk{min: -1.0, max: 2.0, nans: new(int64(0))}, "-1..2 no NaNs"},
		{"NaN maximum", doubles, footer{}, chunk{min: 1.0, max: nan}, "?"},
		{"NaN minimum", doubles, footer{order: "total"}, chunk{min: -nan, max: 1.0}, "?"},
		{"zeros", doubles, footer{}, chunk{min: 0.0, max: math.Copysign(0, -1)}, "0..0"},
		{"decimal", decimals, footer{}, chunk{min: "\xff\x9b", max: "\x01\x01"}, "-1.01..2.57"},
		{"decimal, cut", decimals, footer{}, chunk{min: "\x00", max: "\x01"}, "?"},
		{"decimal, deprecated", decimals, footer{}, chunk{min: "\x00\x01", max: "\x00\x02", deprecated: true}, "?"},
		{"decimal, misordered", decimals, footer{writer: "parquet-cpp-arrow version 3.0.0"}, chunk{min: "\x00\x01", max: "\x00\x02"}, "?"},
		{"decimal, another scale", leaf{types.Int32, schema.NewDecimalLogicalType(4, 2), -1, "decimal(5,3)"}, footer{}, oneToNine, "?"},
		{"coarser unit", millis("timestamp[s]"), footer{}, chunk{min: int64(-1), max: int64(1001)}, "1969-12-31T23:59:59..1970-01-01T00:00:02"},
		{"finer unit", millis("timestamp[ns]"), footer{}, chunk{min: int64(1), max: int64(1000)}, "1970-01-01T00:00:00.001..1970-01-01T00:00:01"},
		{"unit overflows", millis("timestamp[ns]"), footer{}, chunk{min: int64(0), max: int64(1 << 50)}, "?"},
		{"days", leaf{types.Int32, schema.DateLogicalType{}, -1, "date64"}, footer{}, oneToNine, "1970-01-02..1970-01-10"},
		{"INT96", leaf{types.Int96, none, -1, "timestamp[ns]"}, footer{}, chunk{min: [12]byte{}, max: [12]byte{1}}, "?"},
		{"interval", leaf{types.FixedLenByteArray, schema.IntervalLogicalType{}, 12, "binary"}, footer{}, chunk{min: [12]byte{}, max: [12]byte{1}}, "?"},
	} {
		if got := describe(column(c.leaf, c.footer, c.chunk).Summary(0)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestFileSummary(t *testing.T) {
	of := func(low, high any) chunk { return chunk{min: low, max: high, nulls: new(int64(0))} }
	nulls := chunk{nulls: new(int64(10))}
	for want, chunks := range map[string][]chunk{
		"-3..9 no nulls":     {of(int32(1), int32(9)), of(int32(-3), int32(2))},
		"1..(null) no nulls": {of(int32(1), int32(9)), of(int32(4), nil)},
		"? no nulls":         {of(int32(1), int32(9)), of(int32(20), int32(2))},
		"1..9":               {nulls, of(int32(1), int32(9)), nulls},
		"? all nulls":        {nulls, nulls},
		"?":                  {nulls, {}},
	} {
		c := column(leaf{parquet.Types.Int32, schema.NoLogicalType{}, -1, "int32"}, footer{}, chunks...)
		if got := describe(c.FileSummary()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
