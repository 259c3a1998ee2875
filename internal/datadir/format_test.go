package datadir_test

import (
	"errors"
	"flag"
	"os"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
)

var regenerate = flag.Bool("regenerate", false, "write testdata/v1 again; only before the format is released")

const (
	golden     = "testdata/v1"
	goldenDump = golden + "/contents.txt"
)

var must = sample.Must

// The directory is as a kill left it, so that it has entries to replay as well as an index.
func TestFormatVersion1(t *testing.T) {
	if *regenerate {
		writeGolden(t)
	}
	want, err := os.ReadFile(goldenDump)
	must(t, err)
	for _, state := range []string{"DELAYED", "READY", "RETRYING", "BLOCKED", "DEAD", "FINISHED"} {
		if !strings.Contains(string(want), "STATE_"+state) {
			t.Errorf("no message is %s", state)
		}
	}
	mem := sample.Load(t, golden)
	options := salvage.Options{FS: mem, Dir: sample.Dir, Now: sample.Later}
	if r, err := salvage.Check(t.Context(), options, disk.NewMem(1<<30), "scratch"); err != nil || len(r.Faults) > 0 {
		t.Fatalf("a check gave %+v, %v", r, err)
	}
	if _, err := datadir.ReadSettings(mem, path.Join(sample.Dir, datadir.SettingsName)); err != nil {
		t.Error(err)
	}
	if got := contents(t, mem); got != string(want) {
		t.Errorf("the directory no longer reads as %s says; got:\n%s", goldenDump, got)
	}
	b, err := sample.Open(mem)
	must(t, err)
	sample.CheckClients(t, b)
	must(t, b.Close())
}

func contents(t *testing.T, mem *disk.Mem) string {
	b, err := sample.Open(mem)
	must(t, err)
	d, err := sample.Read(t.Context(), b)
	must(t, errors.Join(err, b.Close()))
	return d.String()
}

func writeGolden(t *testing.T) {
	var mem *disk.Mem
	synctest.Test(t, func(t *testing.T) {
		s := sample.Aged(t)
		s.Clients()
		s.Router()
		time.Sleep(time.Minute)
		s.Round()
		synctest.Wait()
		mem = s.FS.Clone()
		must(t, s.Close())
	})
	must(t, os.RemoveAll(golden))
	sample.Save(t, mem, golden)
	must(t, os.WriteFile(goldenDump, []byte(contents(t, mem)), 0o600))
}
