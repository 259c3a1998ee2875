package cli

import (
	"bufio"
	"cmp"
	"strings"

	"github.com/rivo/uniseg"
)

// tableRows is how many rows are lined up at a time, which bounds a table's memory.
const tableRows = 1000

// table lines up cells by their width on a terminal, which text/tabwriter gets
// wrong for names such as 订单. It makes every cell printable.
type table struct {
	out    *bufio.Writer
	rows   [][]string
	widths []int
}

func (a *app) newTable(heading ...string) *table {
	t := &table{out: a.out}
	if len(heading) > 0 {
		t.rows = append(t.rows, t.measure(heading))
	}
	return t
}

func (t *table) add(cells ...string) error {
	if t.rows = append(t.rows, t.measure(cells)); len(t.rows) < tableRows {
		return nil
	}
	return t.flush()
}

// addAll adds the last rows, and writes the table out.
func (t *table) addAll(rows [][]string) error {
	for _, cells := range rows {
		t.rows = append(t.rows, t.measure(cells))
	}
	return t.flush()
}

// measure widens the columns for a row. An empty cell becomes "-", so that columns can be counted.
func (t *table) measure(cells []string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(cells[i]))
	}
	return cells
}

func (t *table) flush() error {
	for _, cells := range t.rows {
		var line strings.Builder
		for i, cell := range cells {
			line.WriteString(cell)
			if i < len(cells)-1 {
				line.WriteString(strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)+2))
			}
		}
		if _, err := t.out.WriteString(line.String() + "\n"); err != nil {
			return err
		}
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
}
