package cli

import (
	"os"
	"sync/atomic"

	"github.com/schollz/progressbar/v3"

	"github.com/weirmq/weir"
)

// showStages draws a bar for each stage that progress hears of, if stderr is a
// terminal, until stop is called.
func showStages() (progress func(weir.Progress), stop func()) {
	if !isTerminal(os.Stderr) {
		return nil, func() {}
	}
	var latest atomic.Pointer[weir.Progress]
	var bar *progressbar.ProgressBar
	var stage string
	wipe := func() {
		if bar != nil {
			_ = bar.Clear()
		}
	}
	halt := every(progressEvery, func() {
		p := latest.Load()
		if p == nil {
			return
		}
		if p.Stage != stage {
			wipe()
			stage, bar = p.Stage, progressbar.NewOptions64(max(p.Total, 1),
				progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.Stage), progressbar.OptionSetWidth(20),
				progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
			)
		}
		_ = bar.Set64(p.Done)
	})
	return func(p weir.Progress) { latest.Store(&p) }, func() {
		halt()
		wipe()
	}
}
