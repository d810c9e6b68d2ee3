package jobs

import (
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/config"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/pipeline"
	"github.com/millrace-go/millrace/policies"
	"github.com/millrace-go/millrace/sources"
	"github.com/millrace-go/millrace/stages"
)

// A reader makes a job of a document, and goes on after a mistake to find the others.
type reader struct {
	*language
	*config.Decoder
	job    Job
	budget *policies.Budget
}

func (r *reader) read(root config.Value) {
	f := r.blank()
	if !r.Fill(root, f.targets()...) {
		return
	}
	if f.Version != nil && *f.Version != formatVersion {
		r.Forget() // another version may have other keys
		r.Fail("version", "this release reads version %d, not %d", formatVersion, *f.Version)
		return
	}
	r.policiesAt("", policySet{Memory: f.Memory}, nil)
	if r.Has("compact") {
		r.readCompaction(f)
		return
	}
	r.readSources(f)
	if r.Has("stages") {
		r.readStages(f)
	} else {
		r.readShortForm(f)
	}
	r.readPosition(f.Resume)
	if r.budget != nil {
		r.job.Policies = append(r.job.Policies, r.budget)
	}
	if r.job.Sink = f.Sink; f.Sink == nil {
		stdout, _ := r.sink.Find("stdout")
		r.job.Sink, _ = r.Build(stdout, stdout.Settings(), "").(pipeline.Sink)
	}
}

func (r *reader) readCompaction(f *file) {
	for _, key := range config.Keys(f.targets()...) {
		if r.Has(key) && key != "compact" && key != "version" && key != "memory" {
			r.Fail(key, "this key is for a scan, and the file is a compaction, whose settings stand under compact")
		}
	}
	if f.Compact == nil { // its mistakes have been reported
		return
	}
	if f.Memory != nil && r.Has("compact.memory") {
		r.Fail("compact.memory", "a job has one memory budget, and the top level gives it too")
	} else if r.budget != nil {
		f.Compact.Memory = r.budget.Limit()
	}
	for _, err := range config.Each(f.Compact.Check()) {
		r.Fail("compact", "%v", r.Hide(err))
	}
	r.job.Compaction = f.Compact
}

func (r *reader) readSources(f *file) {
	if r.Has("source") && len(f.Sources) == 0 {
		r.Fail("source", "the list is empty")
	}
	for _, source := range f.Sources {
		if source == nil {
			continue
		}
		if f.Shard != nil {
			source = sources.Shard(source, f.Shard.index, f.Shard.count)
		}
		if f.Latency != nil {
			source = sources.SimulateLatency(source, *f.Latency)
		}
		r.job.Sources = append(r.job.Sources, source)
	}
}

func (r *reader) readPosition(text pipeline.Position) {
	r.job.From = pipeline.Position(strings.TrimSpace(string(text)))
	if err := pipeline.From(r.job.From)(&flow.Options{}); err != nil {
		r.Fail("resume", "%v", r.Hide(err))
	} else if r.job.From != "" && slices.ContainsFunc(r.job.Stages, flow.Merges) {
		r.Fail("resume", "a merged scan has no position to resume from")
	}
}

func (r *reader) readShortForm(f *file) {
	var open, decode pipeline.Stage
	if !slices.ContainsFunc(config.Keys(f.open, f.decode), r.Failed) { // a constructor gets only sound settings
		open, _ = r.Build(r.open, f.open, "format").(pipeline.Stage)
		decode, _ = r.Build(r.decode, f.decode, "columns").(pipeline.Stage)
	}
	r.job.Stages = []pipeline.Stage{open, stages.Warm(), stages.Fetch(), decode}
	if r.Has("merge_by") {
		r.add("merge_by", stages.Merge(f.MergeBy, f.Keep))
	} else {
		r.add("", stages.Concat())
		if r.Has("keep") {
			r.Fail("keep", "this applies only to a merge, and no columns to merge by were given")
		}
	}
	if f.Limit != nil {
		r.add("limit", stages.Limit(*f.Limit))
	}
	for _, v := range f.Then {
		name, stage := r.readStage(v)
		if placeOf(name) < len(chain) {
			r.Fail(v.Path(), "%s is part of the standard chain; to arrange that, use stages", name)
		}
		r.job.Stages = append(r.job.Stages, stage)
	}
	r.job.Policies = r.policiesAt("policies.", f.Policies, nil)
}

// add appends a stage that the key at path asked for.
func (r *reader) add(path string, stage pipeline.Stage) {
	if err := flow.DefinitionOf(stage).Err; err != nil {
		r.Fail(path, "%v", err)
	}
	r.job.Stages = append(r.job.Stages, stage)
}

func (r *reader) readStages(f *file) {
	for _, key := range config.Keys(f.shortForm()...) {
		if r.Has(key) {
			r.Fail(key, "this key adjusts the standard chain, and the file has stages: move it into them")
		}
	}
	var names []string
	for i, v := range f.Stages {
		name, stage := r.readStage(v)
		names = append(names, name)
		if i > 0 || name != chain[0] {
			r.job.Stages = append(r.job.Stages, stage)
			continue
		}
		for _, policy := range flow.DefinitionOf(stage).Policies {
			r.job.listPolicies = append(r.job.listPolicies, policy.(policies.Policy))
		}
	}
	r.checkOrder(f.Stages, names)
}

// readStage returns the name of a stage's plugin, if it is known, and the stage with its policies.
func (r *reader) readStage(v config.Value) (string, pipeline.Stage) {
	var beside attached
	name, made := r.Choose(r.stage, v, &beside)
	stage, built := made.(pipeline.Stage)
	if place := placeOf(name); !built && place < len(chain) {
		stage, built = blankChain()[place], true // to check its policies all the same
	}
	var taker *flow.Definition
	if built {
		taker = new(flow.DefinitionOf(stage))
	}
	return name, stage.With(r.policiesAt(v.Path()+".policies.", beside.Policies, taker)...)
}

// blankChain returns stages that serve only to tell which policies each takes.
func blankChain() []pipeline.Stage {
	return []pipeline.Stage{stages.List(), stages.Open(nil), stages.Warm(), stages.Fetch(), stages.Decode(), stages.Concat()}
}

var chain = [...]string{"list", "open", "warm", "fetch", "decode", "concat"}

// placeOf is where in the chain a stage belongs. It is len(chain) for one that follows it.
func placeOf(name string) int {
	if name == "merge" {
		name = "concat"
	}
	if i := slices.Index(chain[:], name); i >= 0 {
		return i
	}
	return len(chain)
}

// checkOrder reports the first stage that is out of place, since the later ones follow from it.
func (r *reader) checkOrder(values []config.Value, names []string) {
	const order = "the order is open, warm, fetch, decode, concat or merge, and then any others"
	want := 1
	if len(names) > 0 && names[0] == chain[0] {
		want = 0
	}
	for i, name := range names {
		switch {
		case name == "":
			return
		case placeOf(name) == want:
			want = min(want+1, len(chain))
			continue
		case want == len(chain):
			r.Fail(values[i].Path(), "%s comes too late: %s", name, order)
		default:
			r.Fail(values[i].Path(), "%s stands where %s belongs: %s", name, chain[want], order)
		}
		return
	}
	if want < len(chain) {
		r.Fail("stages", "%s is missing: %s", chain[want], order)
	}
}
