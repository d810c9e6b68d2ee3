package stages

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/internal/budget"
	"github.com/millrace-go/millrace/internal/errs"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/stages/internal/merge"
	"github.com/millrace-go/millrace/stages/internal/query"
)

// Keep says which of the rows with equal keys a merge delivers. They are in the
// order of their files, then in that of their rows. The zero value is KeepAll.
type Keep string

// The choices of Keep.
const (
	KeepAll   Keep = "all"
	KeepFirst Keep = "first"
	KeepLast  Keep = "last"
)

// Merge takes the place of Concat for files that are each sorted by the key
// columns, ascending with nulls last, and delivers all their rows in that order.
// The keys need not be among the selected columns. Where applies to the rows
// that are kept. A merged scan has no Position.
func Merge(keys []string, keep Keep) pipeline.Stage {
	keys, keep = slices.Clone(keys), cmp.Or(keep, KeepAll)
	kept, known := map[Keep]merge.Keep{KeepAll: merge.All, KeepFirst: merge.First, KeepLast: merge.Last}[keep]
	stage := flow.Definition{
		Name: "merge", Place: flow.Concat, Merges: true, Detail: fmt.Sprintf("by %s, keep %s", strings.Join(keys, ", "), keep),
		Prepare: func(step *flow.Step) flow.Start {
			s := scanOf(step)
			s.concat, s.options.Keys, s.options.Distinct = step, keys, kept != merge.All
			return func(flow.Stream) (flow.Stream, error) { return s.startMerge(kept) }
		},
	}
	if len(keys) == 0 {
		stage.Err = errors.New("a merge needs at least one key column")
	} else if !known {
		stage.Err = fmt.Errorf("keep is %q, and must be all, first or last", keep)
	}
	return define(stage)
}

const (
	// laneBytes is charged for the goroutines and channels of each input.
	laneBytes = 16 << 10
	// summaryBytes is charged for each key of each file, until the files are chained.
	summaryBytes = 512
)

// A merged is the stream of a merge. Each of its inputs is a lane, and they share the budget equally.
type merged struct {
	*scan
	lease  *budget.Lease
	inputs int
	merger *merge.Merger
	loan   budget.Loan
}

func (s *scan) startMerge(keep merge.Keep) (flow.Stream, error) {
	if s.From != nil {
		return nil, locate(errors.New("a merged scan cannot resume from a position"), s.concat, "", "")
	}
	if s.Mode > flow.CountRows {
		return s.startConcat() // no rows are read
	}
	m := &merged{scan: s, lease: s.Scan.Claim(s.Context).Lease(budget.Decoded, &s.concat.Meter)}
	files, chains, err := m.chainFiles()
	if err != nil {
		return nil, err
	}
	m.inputs = len(chains)
	lanes := make([]*lane, len(chains))
	share := s.Budget.Limit()
	if int64(len(chains))*laneBytes > share/2 {
		lanes = lanes[:1] // to learn what an input needs
	}
	for i := range lanes {
		lanes[i] = s.newLane()
		lanes[i].handles = max(channelSize/len(chains), 4)
	}
	if len(lanes) < len(chains) {
		_ = lanes[0].read(lanes[0].feed(pick(files, chains[0]))).nextSplit() // whatever it finds, the inputs are too many
		return nil, m.explain(errs.ErrBudget)
	}
	if err := errs.Catch(func() error { m.lease.Charge(int64(len(lanes)) * laneBytes); return nil }); err != nil {
		return nil, m.explain(err)
	}
	inputs := make([]merge.Input, len(lanes))
	for i, l := range lanes {
		inputs[i] = l.read(l.feed(pick(files, chains[i]))).input(chains[i])
		share = l.memory.Share() * int64(len(lanes))
	}
	m.merger = merge.New(m.lease, m.Schema(), inputs, keep, int(s.batchBytes(share)))
	s.Defer(func() error {
		m.loan.End()
		m.merger.Close()
		return nil
	})
	return m, nil
}

// chainFiles opens every file, binds the scan's schema, and deals the files into inputs by their keys' bounds.
func (m *merged) chainFiles() (files []listed, chains [][]int, err error) {
	var summaries []query.KeySummaries
	perFile := int64(summaryBytes * len(m.options.Keys))
	if files, err = m.bindSurvey(func(o *opening) {
		m.lease.Charge(perFile)
		summaries = append(summaries, m.options.SummarizeKeys(o.file))
	}); err != nil {
		return nil, nil, err
	}
	defer m.lease.Charge(-perFile * int64(len(files)))
	bounds := make([]merge.Bounds, len(files))
	for i, f := range files {
		bound, err := m.query.Load().File(f.object, nil, 0)
		if err != nil {
			return nil, nil, locate(err, m.open.Step, f.object.Name, "")
		}
		bounds[i] = bound.KeyBounds(summaries[i])
	}
	return files, merge.Chain(bounds), nil
}

func pick(files []listed, chain []int) []listed {
	picked := make([]listed, len(chain))
	for i, index := range chain {
		picked[i] = files[index]
	}
	return picked
}

// input hands a lane's batches to the merger, loans and all. Chain gives its files' places in the scan.
func (c *concat) input(chain []int) merge.Input {
	return func() (merge.Batch, error) {
		b, err := c.Next()
		if err != nil {
			c.memory.Close()
			return merge.Batch{}, err
		}
		loan, f := c.loan, c.current.file
		c.loan, c.lentAt = budget.Loan{}, time.Time{}
		return merge.Batch{
			Batch: pipeline.Batch{Record: b.Record, FirstRow: b.FirstRow, Rows: b.Rows},
			File:  chain[f.index], Name: f.object.Name, Release: loan.End,
		}, nil
	}
}

func (m *merged) Schema() *arrow.Schema { return m.query.Load().Schema() }

func (m *merged) Next() (flow.Batch, error) {
	m.loan.End()
	var record arrow.RecordBatch
	err := errs.Catch(func() (err error) {
		record, err = m.merger.Next()
		return err
	})
	if isEnd(err) {
		return flow.Batch{}, err
	} else if err != nil {
		return flow.Batch{}, m.explain(err)
	}
	m.loan = m.Scan.Lend(record)
	return flow.Batch{Record: record}, nil
}

// explain locates an error. If memory ran out, the file that asked last is not
// at fault, so it names a budget in which all inputs would fit.
func (m *merged) explain(err error) error {
	if !errors.Is(err, errs.ErrBudget) || m.inputs < 2 {
		return locate(err, m.concat, "", "")
	}
	// Batches, windows and the merger grow with the budget and take under half of it, and a sink a third.
	need := 2 * int64(m.inputs) * (laneBytes + batchesHeld*smallestBatch + m.largestSplit.Load())
	if m.Sink {
		need += need / 2
	}
	need = 1 << bits.Len64(uint64(max(need, m.Budget.Limit(), 1<<19)))
	return locate(fmt.Errorf("%w: the files' keys overlap, so %d of them are read at once, which does not fit in %s; "+
		"set --memory or policies.Memory to %s, or merge fewer files at a time",
		errs.ErrBudget, m.inputs, humanize.IBytes(uint64(m.Budget.Limit())), humanize.IBytes(uint64(need))), m.concat, "", "")
}

// usualPage is what writers cut a column's pages at. A format holds one, or two where they meet.
const usualPage = 1 << 20

// noteSplit keeps the most that any split of a merge has needed, and has one that
// would crowd its share of the budget decoded in rounds.
func (l *lane) noteSplit(a *attempt) {
	if l.options.Keys == nil {
		return
	}
	held := min(max(a.opening.input.Size(), 0), footerGuess)
	need := held + a.source.Scratch + max(a.plan.Memory, min(a.plan.Bytes, 2*usualPage*int64(len(a.source.Ranges))))
	if share := l.memory.Share(); a.crowds(share, laneBytes+held) {
		a.decodeInRounds(share / 8)
	}
	for {
		largest := l.largestSplit.Load()
		if need <= largest || l.largestSplit.CompareAndSwap(largest, need) {
			return
		}
	}
}
