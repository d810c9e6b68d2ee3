// Package wire reads Parquet's metadata from Thrift's compact protocol. No
// length is believed unless the bytes to back it are there.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrShort means that the bytes ended inside a value.
var ErrShort = errors.New("it is cut short")

var errMalformed = errors.New("it is malformed")

// The compact protocol's type codes.
const (
	typeStop = iota
	typeTrue
	typeFalse
	typeByte
	typeI16
	typeI32
	typeI64
	typeDouble
	typeBinary
	typeList
	typeSet
	typeMap
	typeStruct
	typeUUID
)

// maxDepth is far beyond the nesting of Parquet's structures.
const maxDepth = 32

// A reader keeps its first error, and from then on reads zeros.
type reader struct {
	data []byte
	at   int
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.data)
}

func (r *reader) byte() byte {
	if r.at >= len(r.data) {
		r.fail(ErrShort)
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)-r.at) {
		r.fail(ErrShort)
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

func (r *reader) binary() []byte { return r.take(r.uvarint()) }

func (r *reader) uvarint() uint64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		r.at++
		return uint64(r.data[r.at-1])
	}
	v, n := binary.Uvarint(r.data[r.at:])
	switch {
	case n == 0:
		r.fail(ErrShort)
	case n < 0:
		r.fail(errMalformed)
	default:
		r.at += n
	}
	return v
}

func (r *reader) int64() int64 {
	v := r.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

func (r *reader) int32() int32 {
	v := r.int64()
	if v != int64(int32(v)) {
		r.fail(errMalformed)
	}
	return int32(v)
}

// field reads the header of the field that follows the one numbered last.
func (r *reader) field(last int16) (id int16, kind byte) {
	b := r.byte()
	if b&15 == typeStop {
		return 0, typeStop
	}
	if b>>4 == 0 {
		return int16(r.int32()), b & 15
	}
	return last + int16(b>>4), b & 15
}

// tag joins a field's number and type, for a switch on both.
func tag(id int16, kind byte) int { return int(id)<<4 | int(kind) }

// fields reads a struct. A field for which read returns false is skipped. The result has a bit for each of the others.
func (r *reader) fields(read func(id int16, kind byte) bool) (found uint32) {
	for id, kind := r.field(0); kind != typeStop; id, kind = r.field(id) {
		if read(id, kind) {
			found |= 1 << uint16(id)
		} else {
			r.skip(kind, 0)
		}
	}
	return found
}

// require fails unless a struct had these fields.
func (r *reader) require(wanted, found uint32) {
	if wanted&^found != 0 {
		r.fail(errMalformed)
	}
}

// structs calls read for each element of a list of structs.
func (r *reader) structs(read func()) {
	n, kind := r.list()
	if n > 0 && kind != typeStruct {
		r.fail(errMalformed)
	}
	for ; n > 0 && r.err == nil; n-- {
		read()
	}
}

// encoded passes over a field's value, and returns its bytes.
func (r *reader) encoded(kind byte) []byte {
	start := r.at
	r.skip(kind, 0)
	return r.data[start:r.at]
}

// list reads a list's header. Every element takes a byte at least.
func (r *reader) list() (n int, kind byte) {
	b := r.byte()
	size := uint64(b >> 4)
	if size == 15 {
		size = r.uvarint()
	}
	if size > uint64(len(r.data)-r.at) {
		r.fail(ErrShort)
		return 0, typeByte
	}
	return int(size), b & 15
}

// skip passes over a field's value.
func (r *reader) skip(kind byte, depth int) {
	if depth > maxDepth {
		r.fail(errMalformed)
		return
	}
	switch kind {
	case typeTrue, typeFalse:
	case typeByte:
		r.byte()
	case typeI16, typeI32, typeI64:
		r.uvarint()
	case typeDouble:
		r.take(8)
	case typeUUID:
		r.take(16)
	case typeBinary:
		r.binary()
	case typeList, typeSet:
		for n, element := r.list(); n > 0 && r.err == nil; n-- {
			r.skipElement(element, depth)
		}
	case typeMap:
		r.skipMap(depth)
	case typeStruct:
		for _, kind := r.field(0); kind != typeStop; _, kind = r.field(0) {
			r.skip(kind, depth+1)
		}
	default:
		r.fail(errMalformed)
	}
}

func (r *reader) skipMap(depth int) {
	n := r.uvarint()
	if n == 0 {
		return
	}
	for kinds := r.byte(); n > 0 && r.err == nil; n-- {
		r.skipElement(kinds>>4, depth)
		r.skipElement(kinds&15, depth)
	}
}

// skipElement differs from skip in that a boolean has a byte of its own.
func (r *reader) skipElement(kind byte, depth int) {
	if kind == typeTrue || kind == typeFalse {
		kind = typeByte
	}
	r.skip(kind, depth+1)
}
