package report

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/weirmq/weir/bench/internal/peer"
)

// Heading says what the figures were measured on, and how.
func Heading(r *Results, runs int, scale float64) string {
	text := fmt.Sprintf("Medians; runs of each: %d. %d cores, %s, cgo %s.", runs, runtime.GOMAXPROCS(0), runtime.Version(), cgo())
	if sync := number(1000/r.median("w1", peer.NameRaw, rate), " ms"); sync != "" {
		text += " This disk writes and syncs in " + sync + "."
	}
	if scale != 1 {
		text += fmt.Sprintf(" **Counts and durations are scaled by %v; the targets are for full size.**", scale)
	}
	return text + "\n"
}

// cgo matters because it decides which allocator the index's cache comes from.
func cgo() string {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		return "on"
	}
	return "off"
}

// Markdown returns the tables, without the rows and columns that have nothing to show.
func (r *Results) Markdown() string {
	var text strings.Builder
	for _, t := range tables {
		cells := [][]string{t.header()}
		for _, f := range t.rows {
			if slices.ContainsFunc(r.series, func(s *series) bool { return s.Workload == f.workload && t.shows(s.Peer) }) && (t.subject == peer.NameWeir || r.find(f.workload, t.subject) != nil) {
				cells = append(cells, r.row(t, f))
			}
		}
		if len(cells) > 1 {
			text.WriteString("\n" + layOut(cells))
		}
	}
	return text.String() + r.corners()
}

// shows keeps each way of reaching weir to its own tables.
func (t table) shows(name string) bool {
	if name == peer.NameNATSCluster {
		return t.subject == peer.NameCluster
	}
	return name == t.subject || !(peer.Peer{Name: name}).Ours() || name == peer.NameSlowWeir && t.subject == peer.NameWeir
}

var ratios = []basis{ofValkey, ofRabbit, ofNATS, ofRaw, ofBase}

func (t table) nameOf(b basis) string {
	return [...]string{ofValkey: peer.NameValkey, ofRabbit: peer.NameRabbit, ofNATS: peer.NameNATSCluster, ofRaw: peer.NameRaw, ofBase: t.base}[b]
}

func (t table) header() []string {
	cells := []string{t.title}
	for _, p := range peer.All {
		cells = append(cells, p.Name)
	}
	for _, b := range ratios {
		cells = append(cells, "weir ÷ "+t.nameOf(b))
	}
	return append(cells, "target", "met")
}

func (r *Results) row(t table, f figure) []string {
	cells := []string{f.title}
	for _, p := range peer.All {
		switch {
		case !t.shows(p.Name):
			cells = append(cells, "")
		case r.failed(f.workload, p.Name):
			cells = append(cells, "**failed**")
		default:
			cells = append(cells, number(r.median(f.workload, p.Name, f.metric), ""))
		}
	}
	for _, b := range ratios {
		if b == ofRabbit && t.subject != peer.NameAMQP || b == ofNATS && t.subject != peer.NameCluster {
			cells = append(cells, "")
		} else {
			cells = append(cells, number(r.relative(t.subject, f, b), "×"))
		}
	}
	var targets []string
	for _, goal := range f.targets {
		limit := number(goal.limit, "")
		if goal.basis != absolute {
			limit += "× " + t.nameOf(goal.basis)
		}
		targets = append(targets, string(goal.relation)+" "+limit)
	}
	return append(cells, strings.Join(targets, " or "), r.verdict(t.subject, f))
}

// relative is weir's figure divided by a basis.
func (r *Results) relative(subject string, f figure, b basis) float64 {
	v := r.median(f.workload, subject, f.metric)
	switch b {
	case ofValkey:
		return v / r.median(cmp.Or(f.base, f.workload), peer.NameValkey, f.metric)
	case ofRabbit:
		return v / r.median(f.workload, peer.NameRabbit, f.metric)
	case ofNATS:
		return v / r.median(f.workload, peer.NameNATSCluster, f.metric)
	case ofRaw:
		return v / r.median(f.workload, peer.NameRaw, f.metric)
	case ofBase:
		return v / r.median(f.base, subject, f.metric)
	}
	return v
}

// verdict is empty if there is no target, or the run lacks a figure that could meet one.
func (r *Results) verdict(subject string, f figure) string {
	switch {
	case slices.ContainsFunc(f.targets, func(t target) bool { return t.met(r.relative(subject, f, t.basis)) }):
		return "yes"
	case len(f.targets) == 0, slices.ContainsFunc(f.targets, func(t target) bool { return math.IsNaN(r.relative(subject, f, t.basis)) }):
		return ""
	}
	return "**no**"
}

// layOut aligns a header and its rows, so that the table also reads in a terminal.
func layOut(cells [][]string) string {
	lines := make([]string, len(cells)+1)
	for col := range cells[0] {
		if !slices.ContainsFunc(cells[1:], func(row []string) bool { return row[col] != "" }) {
			continue
		}
		width := 0
		for _, row := range cells {
			width = max(width, len([]rune(row[col])))
		}
		format, rule := "| %*s ", "|"+strings.Repeat("-", width+1)+":"
		if col == 0 {
			format, rule = "| %-*s ", "|"+strings.Repeat("-", width+2)
		}
		lines[0] += fmt.Sprintf(format, width, cells[0][col])
		lines[1] += rule
		for i, row := range cells[1:] {
			lines[i+2] += fmt.Sprintf(format, width, row[col])
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}
