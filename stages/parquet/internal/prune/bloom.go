package prune

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/stages/internal/predicate/keys"
)

const (
	// A header is the Thrift field of the bitset's length, and then the only
	// choices that the format defines: split blocks, xxHash and no compression.
	bloomHeaderStart = "\x15"
	bloomHeaderEnd   = "\x1c\x1c\x00\x00\x1c\x1c\x00\x00\x1c\x1c\x00\x00\x00"
	maxBloomHeader   = len(bloomHeaderStart) + binary.MaxVarintLen32 + len(bloomHeaderEnd)
	blockBytes       = 32
)

// BloomFields returns the fields whose bloom filters are worth fetching: none
// unless they could rule out rows that the summaries do not.
func BloomFields(f pipeline.Filter, summary func(field []string) (pipeline.Summary, bool)) [][]string {
	var asked [][]string
	judge := func(answer bool) pipeline.Verdict {
		return f.Judge(func(field []string) (pipeline.Summary, bool) {
			s, ok := summary(field)
			s.MayContain = func(arrow.Array, int) bool {
				if !slices.ContainsFunc(asked, func(other []string) bool { return slices.Equal(field, other) }) {
					asked = append(asked, field)
				}
				return answer
			}
			return s, ok
		})
	}
	if judge(true) != pipeline.SomeRows || asked == nil || judge(false) != pipeline.NoRows {
		return nil
	}
	return asked
}

// BloomRange returns where a chunk's bloom filter lies, if it has one that can be
// used. If the footer does not give its length, the range covers only the header: see BloomLength.
func (c *Column) BloomRange(group int) (pipeline.Range, bool) {
	chunk, ok := c.chunk(group)
	if !c.stored.hashes || !ok {
		return pipeline.Range{}, false
	}
	return pipeline.Range{Offset: chunk.Bloom.Offset, Length: max(chunk.Bloom.Length, int64(maxBloomHeader))}, chunk.Bloom.Offset > 0
}

// BloomLength returns the length of the whole bloom filter that head starts, or 0
// if it starts none. Like a range from the footer, it is a claim: check it before fetching.
func BloomLength(head []byte) int64 {
	header, bitset := bloomHeader(head)
	return header + bitset
}

func bloomHeader(data []byte) (header, bitset int64) {
	rest, ok := bytes.CutPrefix(data, []byte(bloomHeaderStart))
	size, n := binary.Varint(rest)
	if !ok || n <= 0 || size <= 0 || size > math.MaxInt32 || size%blockBytes != 0 || !bytes.HasPrefix(rest[n:], []byte(bloomHeaderEnd)) {
		return 0, 0
	}
	return int64(len(bloomHeaderStart) + n + len(bloomHeaderEnd)), size
}

// Bloom returns a Summary's MayContain, which keeps data, or nil if data is not a whole bloom filter.
func (c *Column) Bloom(data []byte) func(values arrow.Array, i int) bool {
	header, size := bloomHeader(data)
	if !c.stored.hashes || size == 0 || header+size > int64(len(data)) {
		return nil
	}
	bitset := data[header : header+size]
	if !slices.ContainsFunc(bitset, func(b byte) bool { return b != 0 }) {
		return nil // never filled, or of a chunk of nulls, which statistics tell of
	}
	return func(values arrow.Array, i int) bool {
		key, ok := keys.At(values, i)
		if !ok {
			return true
		}
		plain, ok := c.plain(key)
		return !ok || blocksContain(bitset, xxhash.Sum64(plain))
	}
}

// blocksContain is the format's test: the hash's high half picks a block, and its low half a bit in each word.
func blocksContain(bitset []byte, hash uint64) bool {
	block := bitset[blockBytes*((hash>>32)*uint64(len(bitset)/blockBytes)>>32):]
	for i, salt := range [...]uint32{0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31} {
		if binary.LittleEndian.Uint32(block[4*i:])>>(uint32(hash)*salt>>27)&1 == 0 {
			return false
		}
	}
	return true
}
