package wire

import (
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/millrace-go/millrace/pipeline"
)

// A Chunk is what a footer says of a column of a row group. What it does not say is zero.
type Chunk struct {
	Encrypted, InAnotherFile bool
	ColumnIndex, OffsetIndex pipeline.Range

	// Described is set if the chunk has the metadata that all the rest comes from.
	Described                    bool
	Type                         parquet.Type
	Codec                        int32
	Values                       int64
	Uncompressed, Compressed     int64
	DataOffset, DictionaryOffset int64
	// IndexedPages counts the data pages that use the dictionary. OnlyIndexed is set if no others are there.
	IndexedPages int
	OnlyIndexed  bool
	// StringBytes is the length of all its byte arrays.
	StringBytes int64
	Bloom       pipeline.Range

	statistics []byte
}

func (r *reader) chunk(c *Chunk) {
	const path, offset, metadata, offsetIndex, offsetIndexLength, columnIndex, columnIndexLength, crypto = 1, 2, 3, 4, 5, 6, 7, 8
	r.require(1<<offset, r.fields(func(id int16, kind byte) bool {
		switch tag(id, kind) {
		case path<<4 | typeBinary:
			c.InAnotherFile = len(r.binary()) > 0
		case offset<<4 | typeI64:
			r.int64()
		case metadata<<4 | typeStruct:
			r.description(c)
		case offsetIndex<<4 | typeI64:
			c.OffsetIndex.Offset = r.int64()
		case offsetIndexLength<<4 | typeI32:
			c.OffsetIndex.Length = int64(r.int32())
		case columnIndex<<4 | typeI64:
			c.ColumnIndex.Offset = r.int64()
		case columnIndexLength<<4 | typeI32:
			c.ColumnIndex.Length = int64(r.int32())
		case crypto<<4 | typeStruct:
			c.Encrypted = true
			return false
		default:
			return false
		}
		return true
	}))
}

func (r *reader) description(c *Chunk) {
	const (
		physical, encodings, path, codec, values, uncompressed, compressed = 1, 2, 3, 4, 5, 6, 7
		data, dictionary, statistics, pageCounts, bloom, bloomLength       = 9, 11, 12, 13, 14, 15
		sizes, stringBytes                                                 = 16, 1

		required = 1<<physical | 1<<encodings | 1<<path | 1<<codec | 1<<values | 1<<uncompressed | 1<<compressed | 1<<data
	)
	c.Described = true
	r.require(required, r.fields(func(id int16, kind byte) bool {
		switch tag(id, kind) {
		case physical<<4 | typeI32:
			c.Type = parquet.Type(r.int32())
		case encodings<<4 | typeList, path<<4 | typeList:
			r.skip(kind, 0)
		case codec<<4 | typeI32:
			c.Codec = r.int32()
		case values<<4 | typeI64:
			c.Values = r.int64()
		case uncompressed<<4 | typeI64:
			c.Uncompressed = r.int64()
		case compressed<<4 | typeI64:
			c.Compressed = r.int64()
		case data<<4 | typeI64:
			c.DataOffset = r.int64()
		case dictionary<<4 | typeI64:
			c.DictionaryOffset = r.int64()
		case statistics<<4 | typeStruct:
			c.statistics = r.encoded(kind)
		case pageCounts<<4 | typeList:
			r.pageCounts(c)
		case bloom<<4 | typeI64:
			c.Bloom.Offset = r.int64()
		case bloomLength<<4 | typeI32:
			c.Bloom.Length = int64(r.int32())
		case sizes<<4 | typeStruct:
			r.fields(func(id int16, kind byte) bool {
				if id == stringBytes && kind == typeI64 {
					c.StringBytes = r.int64()
					return true
				}
				return false
			})
		default:
			return false
		}
		return true
	}))
}

func (r *reader) pageCounts(c *Chunk) {
	counted, others := false, false
	r.structs(func() {
		var page, encoding, count int
		r.require(1<<1|1<<2|1<<3, r.fields(func(id int16, kind byte) bool { return r.numbered(id, kind, &page, &encoding, &count) }))
		switch method := parquet.Encoding(encoding); {
		case page == DictionaryPage:
		case method == parquet.Encodings.RLEDict || method == parquet.Encodings.PlainDict:
			c.IndexedPages += count
		default:
			others = true
		}
		counted = true
	})
	c.OnlyIndexed = counted && !others
}

// Statistics are a chunk's. What they do not say is nil.
type Statistics struct {
	Min, Max []byte
	// OldMin and OldMax are deprecated, and were compared as signed values.
	OldMin, OldMax []byte
	Nulls, NaNs    *int64
	// MaxCut is set if Max is said not to be a value that occurs.
	MaxCut bool
}

// Statistics decodes the chunk's statistics, which point into the footer.
func (c *Chunk) Statistics() (s Statistics) {
	const oldMax, oldMin, nulls, maximum, minimum, maxExact, nans = 1, 2, 3, 5, 6, 7, 9
	r := reader{data: c.statistics}
	r.fields(func(id int16, kind byte) bool {
		switch tag(id, kind) {
		case oldMax<<4 | typeBinary:
			s.OldMax = r.binary()
		case oldMin<<4 | typeBinary:
			s.OldMin = r.binary()
		case nulls<<4 | typeI64:
			s.Nulls = new(r.int64())
		case maximum<<4 | typeBinary:
			s.Max = r.binary()
		case minimum<<4 | typeBinary:
			s.Min = r.binary()
		case maxExact<<4 | typeFalse:
			s.MaxCut = true
		case nans<<4 | typeI64:
			s.NaNs = new(r.int64())
		default:
			return false
		}
		return true
	})
	return s
}
