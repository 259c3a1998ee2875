package pool

import (
	"math"
	"time"
)

// Steps, gains and errors are all logarithms of ratios, so 0.05 is about 5%.
const (
	// worthwhile is the least gain in throughput, per step in size, that earns the workers.
	worthwhile = 0.06
	// precision is the standard error at which a reading is good enough.
	precision = 0.012
	// A trial ends early once its outcome is this many standard errors clear.
	sure = 3
	// Workers must beat worthwhile by these many standard errors to be added, and to
	// be kept. Otherwise chance alone would grow a pool whose throughput is level.
	proofToAdd, proofToKeep = 1, 0.3
	// Nothing but the workers is blamed unless the gain falls short of their step by this many.
	proofToBlame = 2
	// A score that moves this much, beyond its noise, means that the downstream has changed.
	shift = 0.15

	finestStep = 0.07
	usualStep  = 0.33
	widestStep = 2 * math.Ln2
	// A step is widened to this many standard errors, but not beyond a doubling.
	stepOverNoise = 10
	// headroom is kept above a knee that was inferred and not measured.
	headroom = 0.15

	// A noisy reading takes quickReading after a change, and up to longReading when all is calm.
	quickReading = 1500 * time.Millisecond
	longReading  = 5 * time.Second
	// A failed trial that cost nothing is repeated after longestRest at most.
	longestRest = 6 * time.Second
	// No fewer jobs than this say anything of a size.
	fewestJobs = 4
	// trialBudget is the share of throughput that failed trials in one direction may cost.
	trialBudget = 0.02
)

// A search looks for the smallest size that gets nearly all the throughput to be
// had. It stays at a home size, now and then tries a larger or a smaller one, and
// moves there if the workers prove worth having, or not worth keeping.
//
// It compares neighbouring sizes at neighbouring times. A Vegas limiter's baseline
// of least latency would go stale whenever the downstream slowed, and is too low
// whenever latencies vary.
type search struct {
	least, most int
	home        int
	size        int     // home, or the size on trial.
	up, down    heading // The next trial each way.
	bottleneck  Bottleneck

	settling int     // Jobs that must finish before the last change of size has worked through.
	last     reading // One round.
	current  reading // The rounds of the reading in hand.
	base     reading // Of home. Empty until it has been measured.
	noise    noise

	calm time.Duration // Since the last restart.
	// Clues to where the first trial after a restart should go.
	former  reading // Of home, before the downstream changed.
	opening reading // The first few jobs to finish.
	started bool    // The clues have been used.
}

type heading struct {
	step float64
	due  time.Duration // In calm.
}

func newSearch(least, most, size int) search {
	s := search{least: least, most: most}
	s.restart(size)
	return s
}

// restart forgets the readings, and makes size home.
func (s *search) restart(size int) {
	s.home, s.base, s.calm = min(max(size, s.least), s.most), reading{}, 0
	s.former, s.opening, s.started = reading{}, reading{}, false
	s.up, s.down = heading{step: math.Ln2}, heading{step: usualStep}
	s.resize(s.home)
}

func (s *search) resize(size int) {
	s.settling = max(s.size, size)
	s.size, s.current, s.last = size, reading{}, reading{}
}

// complete reports whether a round has enough jobs: one for each worker, unless that is slow in coming.
func (s *search) complete(round *reading) bool {
	const plenty = 16
	if s.settling == 0 && round.jobs >= plenty && round.elapsed >= quickReading {
		return true
	}
	return round.jobs >= max(s.size, s.settling, fewestJobs)
}

// add takes the next round.
func (s *search) add(round reading) {
	s.calm += round.elapsed
	if round.failed == round.messages { // There is no score, and too many workers may be why.
		if round.pressed() {
			s.restart(min(s.home, s.size/2))
		}
		return
	}
	settled := s.settling == 0
	s.settling = 0
	if !settled && !s.harmed(&round) {
		return
	}
	if s.last.jobs > 0 {
		s.noise.learn(&s.last, &round)
	}
	s.last = round
	s.current.add(round)
	if s.size == s.home {
		s.watch()
	} else {
		s.judge()
	}
}

// harmed reports whether a trial of more workers causes so many failures that it cannot wait to settle.
func (s *search) harmed(round *reading) bool {
	return s.size > s.home && round.failures() > s.base.failures()+0.25
}

// ripe reports whether the reading in hand is precise, or has had all the time it may.
func (s *search) ripe() bool {
	allowed := min(max(s.calm/5, quickReading), longReading)
	return s.noise.pairs > 0 && (s.noise.of(&s.current) <= precision || s.current.elapsed >= allowed)
}

// watch measures home, and starts the next trial.
func (s *search) watch() {
	if base := s.base; base.jobs > 0 && math.Abs(s.current.score()-base.score()) > shift+(sure+1)*s.noise.between(&s.current, &base) {
		s.restart(s.home)
		s.former = base
		return
	}
	if !s.ripe() {
		return
	}
	latest := s.current
	if s.base.elapsed > 2*longReading || !latest.saturated() || s.noise.of(&latest) <= precision {
		s.base = reading{}
	}
	s.base.add(latest)
	s.current = reading{}

	if !s.started {
		s.started = true
		s.aim()
	}
	if latest.pressed() {
		s.try()
	}
}

// aim guesses that if jobs have become some times slower, they wait in a line, and
// as many times fewer workers would do. The opening jobs won a race, so only the
// quickest of the later ones is compared with them.
func (s *search) aim() {
	slowdown := math.Log(float64(s.base.quickest+1) / float64(s.opening.latency()+1))
	if s.former.jobs > 0 {
		slowdown = s.former.score() - s.base.score()
	}
	if slowdown > usualStep {
		s.up, s.down = heading{usualStep, s.calm}, heading{step: min(slowdown-headroom, 2*widestStep)}
	}
}

// try starts the trial that has been due for longest, if there is one.
func (s *search) try() {
	visible := min(stepOverNoise*s.noise.of(&s.base), math.Ln2)
	ratio := func(h heading) float64 { return math.Exp(max(h.step, visible)) }
	more := min(max(int(math.Round(float64(s.home)*ratio(s.up))), s.home+1), s.most)
	fewer := max(min(int(math.Round(float64(s.home)/ratio(s.down))), s.home-1), s.least)
	mayGrow := more > s.home && s.up.due <= s.calm
	mayShrink := fewer < s.home && s.down.due <= s.calm && s.base.saturated()
	switch {
	case mayGrow && (!mayShrink || s.up.due <= s.down.due):
		s.resize(more)
	case mayShrink:
		s.resize(fewer)
	}
}

// An outcome compares a trial with home.
type outcome struct {
	step, gain float64 // Of the larger size over the smaller.
	doubt      float64 // The standard error of gain.
}

// elasticity is 1 if throughput rose in proportion to the workers, and 0 if they added nothing.
func (o outcome) elasticity() float64 { return o.gain / o.step }

// spare is the part of the step that lies beyond the knee, if there is a sharp one.
func (o outcome) spare() float64 { return o.step - max(o.gain, 0) - headroom }

// judge ends the trial once its outcome is known.
func (s *search) judge() {
	growing := s.size > s.home
	smaller, larger, proof := &s.current, &s.base, proofToKeep
	if growing {
		smaller, larger, proof = larger, smaller, proofToAdd
	}
	o := outcome{
		step: math.Abs(math.Log(float64(s.size) / float64(s.home))),
		gain: larger.score() - smaller.score(), doubt: s.noise.between(smaller, larger),
	}
	margin := o.gain - worthwhile*o.step - proof*o.doubt
	decisive := math.Abs(margin) > sure*o.doubt
	if !decisive && !s.ripe() {
		return
	}
	s.blame(o, larger)
	switch {
	case growing != (margin > 0), growing && larger.peak <= s.home:
		s.stay(o, growing)
	case decisive && s.current.pressed():
		s.move(o, growing)
		s.try()
	default: // A reading that may have won by luck is no base for the next trial.
		s.move(o, growing)
		s.base = reading{}
	}
}

// blame names the bottleneck.
func (s *search) blame(o outcome, larger *reading) {
	switch {
	case !larger.saturated(): // It ran out of messages, which shows nothing.
	case o.elasticity() > 0.5:
		if s.size > s.home || s.home == s.most {
			s.bottleneck = Workers
		}
	case o.step-o.gain < proofToBlame*o.doubt: // Chance alone could hide a gain in full proportion.
	case float64(larger.staged) > (1-math.Exp(o.gain-o.step))/2*float64(larger.busy):
		s.bottleneck = Stage
	default:
		s.bottleneck = Downstream
	}
}

// move makes the size on trial home, and goes on faster if there seems far to go.
func (s *search) move(o outcome, growing bool) {
	s.home, s.base, s.current = s.size, s.current, reading{}
	switch {
	case !growing:
		s.down.step = usualStep
		if o.gain < o.doubt+precision {
			s.down.step = min(2*o.step, widestStep)
			if o.doubt > 2*precision {
				s.down.step = math.Ln2
			}
		}
		s.down.due, s.up.due = 0, s.calm
	case o.elasticity() > 0.8:
		s.up, s.down = heading{step: min(2*o.step, widestStep)}, heading{usualStep, s.calm}
	case o.spare() > usualStep && o.elasticity() > 0.3:
		s.up, s.down = heading{usualStep, s.calm}, heading{step: o.spare()}
	default:
		s.up, s.down = heading{step: min(max(o.step, usualStep), widestStep)}, heading{usualStep, s.calm}
	}
}

// stay goes home, and puts off the next such trial for as long as this one's cost demands.
func (s *search) stay(o outcome, growing bool) {
	loss, next := o.gain, &s.down
	if growing {
		loss, next = -o.gain, &s.up
	}
	// The next step is no wider than usual, and will cost no more than that does.
	share := 1 - math.Exp(-max(loss, 0)*min(usualStep/o.step, 1))
	lost := share * float64(s.current.elapsed+s.last.elapsed)
	rest := max(min(s.calm/2, longestRest), time.Duration(lost/trialBudget))
	*next = heading{usualStep, s.calm + rest}
	switch {
	case growing && loss > o.step/2+sure*o.doubt: // There is a cliff, and its edge is nearer.
		next.step = max(min(o.step/2, usualStep), finestStep)
	case growing && o.gain > worthwhile*o.step: // Promising but unproven: a wider step will show more.
		next.step = min(2*o.step, math.Log(3))
	case !growing && o.spare() > usualStep:
		s.up.due, s.down = max(s.up.due, s.calm), heading{step: o.spare()}
	}
	s.resize(s.home)
}
