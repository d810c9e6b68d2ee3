package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/millrace-go/millrace/internal/errs"
	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/stages/parquet/internal/wire"
)

const (
	magic, encryptedMagic = "PAR1", "PARE"
	// trailerSize is the footer's length and the magic that follow the footer.
	trailerSize = 8
	// tailSize holds the footer of most files, and often their page indexes too.
	tailSize = 64 << 10
	// parsedPerByte bounds how much a real footer grows by being parsed, its schema aside.
	parsedPerByte = 2
)

var errEncrypted = errors.New("the file is encrypted, and encrypted Parquet cannot be read")

// A footer is what the footer cache shares between scans. It is only read.
type footer struct {
	meta   *wire.Footer
	schema *fileSchema
	writer *metadata.AppVersion
	size   int64 // of the file
	start  int64 // of the footer, and so the end of the data
}

func (f *file) loadFooter(ctx context.Context) (*footer, int64, error) {
	data, size, err := f.readFooter(ctx)
	if err != nil {
		return nil, 0, err
	}
	parsing := parsedPerByte * int64(len(data))
	f.in.Memory().Charge(parsing)
	defer f.in.Memory().Charge(-parsing)
	meta, schema, err := wire.ParseFooter(data)
	if err != nil {
		return nil, 0, unreadableFooter(err)
	}
	loaded := &footer{meta: meta, writer: writerOf(meta.Writer), size: size, start: size - trailerSize - int64(len(data))}
	held := meta.Size
	if loaded.schema = rememberedSchema(schema); loaded.schema == nil {
		building := builtPerByte * int64(len(schema.Key))
		f.in.Memory().Charge(building)
		defer f.in.Memory().Charge(-building)
		if loaded.schema, err = buildSchema(ctx, schema, meta.Orders, f.in.Memory()); err != nil {
			return nil, 0, err
		}
		held += building
	}
	return loaded, held, loaded.check()
}

func unreadableFooter(cause error) error { return errs.Damaged("the footer cannot be read: %w", cause) }

// lastWriter saves matching two regular expressions for each file.
var lastWriter atomic.Pointer[writerName]

type writerName struct {
	text    string
	version *metadata.AppVersion
}

func writerOf(text string) *metadata.AppVersion {
	last := lastWriter.Load()
	if last == nil || last.text != text {
		last = &writerName{text, metadata.NewAppVersion(text)}
		lastWriter.Store(last)
	}
	return last.version
}

// readFooter returns the footer's bytes and the size of the file.
func (f *file) readFooter(ctx context.Context) (data []byte, size int64, err error) {
	size = f.in.Size()
	last := pipeline.Range{Offset: max(size-tailSize, 0), Length: min(size, tailSize)} // all of a file of unknown size
	var tail []byte
	if size != 0 {
		if tail, err = f.read(ctx, last); err != nil {
			return nil, 0, err
		}
	}
	f.held = int64(len(tail))
	size = last.Offset + f.held
	if len(tail) < len(magic)+trailerSize {
		return nil, 0, errs.Damaged("the file has %d bytes, too few for Parquet", size)
	}
	switch string(tail[len(tail)-len(magic):]) {
	case magic:
	case encryptedMagic:
		return nil, 0, errEncrypted
	default:
		return nil, 0, errs.Damaged("the file does not end as Parquet does: it is cut short, still being written or in another format")
	}
	tail, length := tail[:len(tail)-trailerSize], int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:]))
	switch {
	case length > size-trailerSize-int64(len(magic)):
		return nil, 0, errs.Damaged("the footer claims %d bytes of a file that has %d", length, size)
	case length <= int64(len(tail)):
		return tail[int64(len(tail))-length:], size, nil
	}
	data, err = f.read(ctx, pipeline.Range{Offset: size - trailerSize - length, Length: length})
	return data, size, err
}

func (f *file) read(ctx context.Context, r pipeline.Range) ([]byte, error) {
	parts, err := f.in.Read(ctx, r)
	if err != nil {
		return nil, err
	}
	return parts[0], nil
}

// check makes sure that the row counts agree, since a count of rows is answered from them alone.
func (f *footer) check() error {
	leaves := f.schema.leaves
	var rows int64
	for g, group := range f.meta.Groups {
		switch {
		case group.Rows < 0 || group.Rows > math.MaxInt64-rows:
			return errs.Damaged("row group %d claims %d rows", g, group.Rows)
		case group.Rows == 0:
			continue
		case len(group.Columns) != leaves.NumColumns():
			return errs.Damaged("row group %d has %d columns, and the schema %d", g, len(group.Columns), leaves.NumColumns())
		}
		rows += group.Rows
		for i, c := range group.Columns {
			if leaf := leaves.Column(i); c.Described && (c.Values < group.Rows || c.Values > group.Rows && leaf.MaxRepetitionLevel() == 0) {
				return &pipeline.Error{Column: leaf.Path(), Err: errs.Damaged("it has %d values for the %d rows of row group %d", c.Values, group.Rows, g)}
			}
		}
	}
	if f.meta.Rows != rows && f.meta.Rows != 0 { // some writers leave it 0
		return errs.Damaged("the footer claims %d rows, and its row groups %d", f.meta.Rows, rows)
	}
	return nil
}
