package salvage

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
)

// maxListed bounds the runs of messages that a Report holds, and so its memory.
const maxListed = 100_000

// Report is what a check or a repair found. Package embedded documents the fields.
type Report struct {
	Faults       []*Fault
	Intact, Lost int64
	Abridged     bool
	Rebuilt      bool
	Kept         []string
}

// Fault is one thing wrong with one file.
type Fault struct {
	File           string
	Offset, Bytes  int64
	Problem        string
	Harmless       bool
	Lost, Salvaged []Messages
}

// Messages is a run of IDs. With no Topic it is any messages that had them, and
// then a Last of 0 means no end.
type Messages struct {
	Topic       string
	First, Last uint64
}

// Sound reports whether every fault, if there is any, is harmless.
func (r *Report) Sound() bool {
	return !slices.ContainsFunc(r.Faults, func(f *Fault) bool { return !f.Harmless })
}

// ledger gathers a Report.
type ledger struct {
	Report
	byFlaw map[*commitlog.Flaw]*Fault
	listed int
	// onLoss hears of every loss, even once the Report is abridged.
	onLoss func(*Fault, Messages)
}

func (l *ledger) add(f *Fault) *Fault {
	l.Faults = append(l.Faults, f)
	return f
}

func (l *ledger) addFlaws(flaws []*commitlog.Flaw) {
	l.byFlaw = map[*commitlog.Flaw]*Fault{}
	for _, f := range flaws {
		l.byFlaw[f] = l.add(&Fault{File: f.Path, Offset: f.At.Offset, Bytes: f.Bytes, Problem: f.Problem, Harmless: f.Harmless})
	}
}

func (l *ledger) lose(f *Fault, m Messages) {
	if m.Topic != "" {
		l.Lost += int64(m.Last - m.First + 1)
	}
	if l.onLoss != nil {
		l.onLoss(f, m)
	}
	l.list(&f.Lost, m)
}

func (l *ledger) list(runs *[]Messages, m Messages) {
	switch last := len(*runs) - 1; {
	case last >= 0 && (*runs)[last].Topic == m.Topic && (*runs)[last].Last+1 == m.First && m.Topic != "":
		(*runs)[last].Last = m.Last
	case l.listed < maxListed:
		*runs = append(*runs, m)
		l.listed++
	default:
		l.Abridged = true
	}
}

func (l *ledger) report() *Report {
	r := l.Report
	slices.SortStableFunc(r.Faults, func(a, b *Fault) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset)) })
	return &r
}
