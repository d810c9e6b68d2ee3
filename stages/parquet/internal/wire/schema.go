package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

// A Schema is the part of a footer that the files of a dataset mostly share, still encoded.
type Schema struct {
	// Key is the same for footers with the same schema, key-value metadata and column orders.
	Key             []byte
	elements, pairs []byte
}

func newSchema(elements, pairs, orders []byte) Schema {
	// Each list says where it ends, but one that is absent has to be told from the next.
	key := slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(pairs))), elements, pairs, orders)
	return Schema{Key: key, elements: key[4:][:len(elements)], pairs: key[4+len(elements):][:len(pairs)]}
}

// Decode returns arrow-go's structure with only the schema's elements and the key-value metadata
// set. It stands in for metadata.NewFileMetaData, which builds a schema that nothing has checked.
func (s Schema) Decode(ctx context.Context) (*metadata.FileMetaData, error) {
	meta := &metadata.FileMetaData{}
	fields := allocate(&meta.FileMetaData)
	if fields.ReadField2(ctx, protocol(s.elements)) != nil || len(s.pairs) > 0 && fields.ReadField5(ctx, protocol(s.pairs)) != nil {
		return nil, errMalformed
	}
	return meta, nil
}

// protocol reads a value, and believes no length above the value's own.
func protocol(value []byte) thrift.TProtocol {
	limit := &thrift.TConfiguration{MaxMessageSize: int32(min(len(value), math.MaxInt32))}
	return thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(value)}, limit)
}

// allocate makes a value of a type that arrow-go does not let others name.
func allocate[T any](p **T) *T {
	*p = new(T)
	return *p
}
