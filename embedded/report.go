package embedded

import (
	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/salvage"
)

// Report is what [Check] or [Repair] found.
type Report struct {
	// Sound says that the directory needed no repair: any Faults are harmless.
	Sound  bool    `json:"sound"`
	Faults []Fault `json:"faults"`
	// Intact and Lost count stored messages, finished ones too, once for each topic.
	// Lost has only those that can be named.
	Intact int64 `json:"intact"`
	Lost   int64 `json:"lost"`
	// Abridged says that Faults lists only the first 100,000 runs of messages.
	Abridged bool `json:"abridged"`
	// Rebuilt says that the index is of no use, and the log no longer has the whole
	// story. So a repair makes every intact message in the log unfinished.
	Rebuilt bool `json:"rebuilt"`
	// Kept is where a repair left the original files and, last, its whole list of losses.
	Kept []string `json:"kept,omitempty"`
}

// Fault is one thing wrong with one file.
type Fault struct {
	File string `json:"file"`
	// Offset and Bytes are the part at fault. Bytes is 0 if it cannot be told.
	Offset  int64  `json:"offset"`
	Bytes   int64  `json:"bytes"`
	Problem string `json:"problem"` // In words that follow the file's name.
	// Harmless says that the next [Open] deals with it, as with a torn last write.
	Harmless bool `json:"harmless"`
	// Lost is the messages that it destroyed, and Salvaged those in the same part that a repair saves.
	Lost     []Messages `json:"lost,omitempty"`
	Salvaged []Messages `json:"salvaged,omitempty"`
}

// Messages is a topic's messages with each ID from First to Last.
//
// Where too little is left to name them, Topic is empty. It is then whichever
// messages had IDs in that range, if any did, and a Last of 0 means no end.
type Messages struct {
	Topic string  `json:"topic"`
	First weir.ID `json:"first"`
	Last  weir.ID `json:"last"`
}

func newReport(r *salvage.Report, err error) (*Report, error) {
	if err != nil {
		return nil, err
	}
	report := &Report{Sound: r.Sound(), Faults: []Fault{}, Intact: r.Intact, Lost: r.Lost, Abridged: r.Abridged, Rebuilt: r.Rebuilt, Kept: r.Kept}
	for _, f := range r.Faults {
		report.Faults = append(report.Faults, Fault{
			File: f.File, Offset: f.Offset, Bytes: f.Bytes, Problem: f.Problem, Harmless: f.Harmless,
			Lost: newMessages(f.Lost), Salvaged: newMessages(f.Salvaged),
		})
	}
	return report, nil
}

func newMessages(runs []salvage.Messages) (list []Messages) {
	for _, m := range runs {
		list = append(list, Messages{m.Topic, weir.ID(m.First), weir.ID(m.Last)})
	}
	return list
}
