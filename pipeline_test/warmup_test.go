package pipeline_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/google/go-cmp/cmp"

	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/pipeline/fault"
	"github.com/millrace-go/millrace/pipeline/filter"
	"github.com/millrace-go/millrace/policies"
	"github.com/millrace-go/millrace/sources"
	"github.com/millrace-go/millrace/stages"
)

// settled lets all background work finish, and checks which files have had a kind of call.
func settled(t *testing.T, s *shelf, op, want string) {
	t.Helper()
	synctest.Wait()
	if got := strings.Join(s.touched(op), " "); got != want {
		t.Errorf("files with a %s: got %q, want %q", op, got, want)
	}
}

func TestBuildingRequestsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idShelf(10, 10)
		p := chainOf(s).build()
		synctest.Wait()
		if len(s.log) > 0 || s.listingsOpened > 0 {
			t.Fatalf("building made calls: %v", s.log)
		}
		for range 2 {
			checkIDs(t, readIDs(must(p.Open(t.Context()))), 0, 20)
		}
	})
}

func TestWarmupLevels(t *testing.T) {
	for _, test := range []struct {
		level          policies.Warmup
		reads, decodes [2]string // while the first file is read, and the second
	}{
		{policies.None, [2]string{"f00", "f00 f01"}, [2]string{"f00", "f00 f01"}},
		{policies.Raw, [2]string{"f00 f01", "f00 f01 f02"}, [2]string{"f00", "f00 f01"}},
		{policies.Decoded, [2]string{"f00 f01", "f00 f01 f02"}, [2]string{"f00 f01", "f00 f01 f02"}},
	} {
		t.Run(test.level.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := idShelf(10, 10, 10, 10, 10)
				r := chainOf(s).with(atWarm, test.level, policies.Lookahead(1)).open(t)
				settled(t, s, "read", test.reads[0])
				for i := range 2 {
					r.Next()
					settled(t, s, "read", test.reads[i])
					settled(t, s, "decode", test.decodes[i])
				}
				checkIDs(t, readIDs(r), 20, 50)
				// What was warmed is not done again when the reader gets there.
				if reads, decodes := len(s.calls("read")), len(s.calls("decode")); reads != 5 || decodes != 5 {
					t.Errorf("5 small files took %d requests and %d decodes", reads, decodes)
				}
			})
		})
	}
}

func TestEmptyAndPrunedFilesCountInTheWindow(t *testing.T) {
	for name, where := range map[string]filter.Expr{"empty": {}, "pruned": must(filter.Parse("id NOT BETWEEN 10 AND 19"))} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := idShelf(10, map[string]int{"pruned": 10}[name], 10, 10, 10)
				r := chainOf(s).with(atWarm, policies.Lookahead(1)).set(atDecode, stages.Decode(stages.Where(where))).open(t)
				r.Next()
				settled(t, s, "read", "f00 f01")
				r.Next()
				settled(t, s, "read", "f00 f01 f02 f03")
				settled(t, s, "decode", "f00 f02 f03")
			})
		})
	}
}

func TestOpenMayHaveALookaheadOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idShelf(150_000, 150_000, 150_000, 10)
		chainOf(s).with(atOpen, policies.Lookahead(2)).with(atWarm, policies.None).open(t).Next()
		settled(t, s, "read", "f00 f01 f02")
		for _, c := range s.calls("read") {
			if c.name != "f00" && c.length > 100_000 {
				t.Errorf("more than a footer was read ahead: %v", c)
			}
		}
	})
}

// countedReader counts the calls of Next.
type countedReader struct {
	array.RecordReader
	calls int
}

func (r *countedReader) Next() bool {
	r.calls++
	return r.RecordReader.Next()
}

func TestCallersReaderKeepsItsPlaceAndIsNeverWarmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, after := idShelf(10), &shelf{}
		after.add(encodeParquet(idBatch(30, 10)))
		own := &countedReader{RecordReader: must(array.NewRecordReader(idSchema, []arrow.RecordBatch{idBatch(10, 5), idBatch(15, 0), idBatch(15, 15)}))}
		r := chainOf(after).set(atList, stages.List(before, sources.Reader(own), after)).open(t)
		r.Next()
		settled(t, after, "read", "f00")
		if own.calls > 0 {
			t.Error("the caller's reader was read ahead")
		}
		checkIDs(t, readIDs(r), 10, 40)
	})
}

func TestWarmingCrossesSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := idShelf(10, 10), idShelf(10, 10)
		r := chainOf(first).set(atList, stages.List(first, second)).with(atWarm, policies.Lookahead(1)).open(t)
		r.Next()
		settled(t, second, "read", "")
		r.Next()
		settled(t, second, "read", "f00")
	})
}

func TestHugeRowGroupsAreWarmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 700_000 // 5.6 MB, in a budget of 2 MiB
		s := idShelf(10, rows)
		r := chainOf(s).with(atWarm, policies.Lookahead(1), policies.Memory(2<<20)).open(t)
		r.Next()
		settled(t, s, "decode", "f00 f01")
		if !slices.ContainsFunc(s.calls("read"), func(c call) bool { return c.name == "f01" && c.offset < 100 }) {
			t.Errorf("the row group's first bytes were not fetched ahead: %v", s.calls("read"))
		}
		checkIDs(t, readIDs(r), 10, 10+rows)
	})
}

// stuckDisk is a local file whose reads never end.
type stuckDisk struct {
	pipeline.Content
	entered chan struct{}
}

func (d stuckDisk) ReadInto(ctx context.Context, _ []int64, _ [][]byte) (string, error) {
	close(d.entered)
	<-ctx.Done()
	return "", ctx.Err()
}

func TestWarmingALocalFileLeavesTheReaderFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, entered := &shelf{}, make(chan struct{})
		s.add(encodeParquet(idBatch(0, 30), pq.WithMaxRowGroupLength(10)))
		s.add(encodeParquet(idBatch(30, 10)))
		s.change = func(o *pipeline.Object) {
			if o.Name == "f01" {
				o.Content = stuckDisk{o.Content, entered}
			}
		}
		r := chainOf(s).with(atWarm, policies.Raw).open(t)
		<-entered
		for i := range 3 {
			r.Next()
			checkIDs(t, currentIDs(r), 10*i, 10*i+10)
		}
	})
}

func TestLimitBoundsListingAndLookahead(t *testing.T) {
	for _, test := range []struct {
		limit        int
		lists, reads string
	}{
		{0, "f00", "f00"},
		{5, "f00", "f00"},
		{10, "f00", "f00"},
		{35, "f00 f03", "f00 f01 f02 f03"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := idShelf(slices.Repeat([]int{10}, 30)...)
			s.pageSize = 3
			r := chainOf(s).then(stages.Limit(int64(test.limit))).open(t)
			settled(t, s, "read", test.reads)
			checkIDs(t, readIDs(r), 0, test.limit)
			settled(t, s, "list", test.lists)
			settled(t, s, "read", test.reads)
		})
	}
}

func TestLimitBoundsRowGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &shelf{}
		s.add(encodeParquet(idBatch(0, 100), pq.WithMaxRowGroupLength(10)))
		r := chainOf(s).then(stages.Limit(15)).open(t)
		synctest.Wait()
		checkIDs(t, readIDs(r), 0, 15)
		if n := len(s.calls("decode")); n != 2 {
			t.Errorf("%d row groups were decoded, want 2", n)
		}
	})
}

func TestListingKeepsAPageAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idShelf(slices.Repeat([]int{1}, 30)...)
		s.pageSize = 5
		chainOf(s).with(atWarm, policies.Lookahead(1)).open(t).Next()
		settled(t, s, "list", "f00 f05")
	})
}

func TestCloseCancelsAStalledWarmup(t *testing.T) {
	for at := atList; at <= atDecode; at++ {
		synctest.Test(t, func(t *testing.T) {
			s, stall := idShelf(10, 150_000), fault.Stall().OnFile("f01").OnCall(1)
			r := chainOf(s).with(at, stall).open(t)
			r.Next()
			synctest.Wait()
			start := time.Now()
			err := r.Close()
			got := []any{err, time.Since(start), stall.Fired(), r.Stats().Memory.InUse, s.reading, s.listingsOpened}
			if diff := cmp.Diff([]any{nil, time.Duration(0), 1, int64(0), 0, 0}, got); diff != "" {
				t.Errorf("stage %d: error, time, faults, bytes, bodies and listings after Close:\n%s", at, diff)
			}
			if r.Next() || r.Err() == nil {
				t.Error("a scan that was closed early looks complete")
			}
		})
	}
}

func TestLookaheadFollowsTheStoresLatency(t *testing.T) {
	for latency, want := range map[time.Duration]int{40 * time.Millisecond: 320, 60 * time.Millisecond: 480} {
		synctest.Test(t, func(t *testing.T) {
			s := manySmall(500)
			s.before = func(ctx context.Context, _ string, _, _ int64) error { return pause(ctx, latency) }
			r := chainOf(s).with(atDecode, policies.Parallelism(2)).open(t)
			r.Next()
			r.Next()
			time.Sleep(time.Second)
			if ahead := int(r.Stats().Stages[atOpen].Requests) - 2; ahead != want {
				t.Errorf("at %v, %d files after the reader's were opened, want %d", latency, ahead, want)
			}
		})
	}
}
