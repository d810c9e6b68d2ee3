package stages

import (
	"cmp"
	"time"

	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/policies"
)

const (
	// A core takes about this long for the smallest file, from request to batch.
	quickestFile = 250 * time.Microsecond
	// usualLatency stands in for a store's until that is known.
	usualLatency = 30 * time.Millisecond
	// mostLookahead keeps the default 256 requests busy while as many small files wait to be read.
	leastLookahead, mostLookahead = 64, 512
)

// autoLookahead is the files ahead when no Lookahead is given: as many as the cores
// can get through in a round trip. More would only hold memory and go cold in it.
func (s *scan) autoLookahead() int {
	perCore := cmp.Or(s.fetch.Hedger.Latency(), usualLatency) / quickestFile
	return min(max(int(perCore)*s.decode.cores, leastLookahead), mostLookahead)
}

func takes(kinds ...policies.Policy) (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.PolicyName())
	}
	return names
}

func policyOr[P any](step *flow.Step, fallback P) P {
	if policy, ok := flow.Policy[P](step); ok {
		return policy
	}
	return fallback
}

func lookaheadOf(step *flow.Step) int {
	return min(int(policyOr(step, policies.Lookahead(noLimit))), 1<<30)
}

// warmLookahead is how many files after the current one are fetched.
func (s *scan) warmLookahead() int {
	switch {
	case s.warm.level == policies.None || s.Mode == flow.SchemaOnly:
		return 0
	case s.warm.lookahead != noLimit:
		return s.warm.lookahead
	}
	return s.autoLookahead()
}

// openLookahead is how many files after the current one are opened.
func (l *lane) openLookahead() int {
	switch {
	case l.Mode == flow.SchemaOnly && l.surveying:
		return l.autoLookahead()
	case l.open.lookahead != noLimit && l.Mode != flow.SchemaOnly:
		return l.open.lookahead
	}
	return l.warmLookahead()
}

// retryOf is a stage's own retry policy, or else that of fetch.
func (s *scan) retryOf(step *flow.Step) policies.Retry { return policyOr(step, s.fetch.Retry) }
