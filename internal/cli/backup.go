package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/syntax"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Write a consistent copy of the whole broker",
		Long: `Backup writes all that the broker has confirmed to FILE, which must not exist, or
to the standard output if FILE is -. Everything is verified as it is read, and
FILE appears only once it is whole and on disk.

Through a server it needs a token with admin on "*", if the server has tokens.
With --data it changes nothing in the directory, and another program may be at
work there meanwhile, except on Windows. If that is a node of a cluster, the
backup is of the leader.`,
		Example: `  weir backup monday.weir
  weir backup --data ./data - | zstd > monday.weir.zst`,
		RunE: func(cmd *cobra.Command, args []string) error {
			throughServer := a.run(mustExist, func(ctx context.Context, mq broker, args []string) error {
				return a.backup(ctx, args[0], mq.Backup)
			})
			if a.data == "" {
				return throughServer(cmd, args)
			}
			if err := a.checkDirectory(mustExist); err != nil {
				return err
			}
			if isNodes(a.data) { // Only the leader is sure to have all that was confirmed.
				if a.probeHolder(cmd.Context()) == nil {
					err := throughServer(cmd, args)
					if errors.As(err, new(leaderlessError)) {
						err = fmt.Errorf("%w; to back up only what this node has, stop it first", err)
					}
					return err
				}
				notef("No running node answers in %s, so this is a backup of its own copy, which may lack messages that its cluster has confirmed.", a.data)
			}
			return a.backup(cmd.Context(), args[0], func(ctx context.Context, w io.Writer, progress func(weir.Progress)) error {
				return embedded.Backup(ctx, a.data, w, progress)
			})
		},
	}
}

func (a *app) backup(ctx context.Context, file string, source func(context.Context, io.Writer, func(weir.Progress)) error) error {
	write := func(w io.Writer) error {
		progress, stop := showStages()
		defer stop()
		return source(ctx, w, progress)
	}
	switch {
	case file != "-":
		size, err := writeNewFile(disk.OS, file, write)
		if err != nil {
			return err
		}
		return a.result(struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{file, size}, "Wrote %s to %s.", syntax.Size.Format(size), file)
	case isTerminal(os.Stdout):
		return usagef("a backup is not for a terminal; name a file, or redirect the output")
	}
	err := cmp.Or(write(a.out), a.out.Flush())
	if isClosedPipe(err) { // For other commands that is a good end.
		err = errors.New("the backup is not whole: its reader stopped reading")
	}
	return err
}

// writeNewFile makes a file durably, and under its name only once it is whole.
func writeNewFile(fsys disk.FS, path string, write func(io.Writer) error) (size int64, err error) {
	if _, err := os.Lstat(path); err == nil { // Even a link that leads nowhere is somebody's.
		return 0, fmt.Errorf("%s exists; name another file, or delete it first", path)
	}
	if err := disk.WriteVia(fsys, disk.TempName(path), path, write); err != nil {
		return 0, err
	}
	info, err := fsys.Stat(path)
	return info.Size, err
}

// stoppableReader lets ctx end a read from a writer that has stalled. An inherited
// descriptor takes no deadline, so the read is left behind to end with the process.
func stoppableReader(ctx context.Context, open func() (*os.File, error)) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		f, err := open() // Opening a named pipe can stall too.
		if err == nil {
			_, err = io.Copy(w, f)
			_ = f.Close() // It was only read.
		}
		w.CloseWithError(err)
	}()
	return r
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Make a data directory of a backup",
		Long: `Restore unpacks FILE, or the standard input if FILE is -, into a directory that is
absent or empty. Nothing can open the directory until all of it is verified.
Then run weir serve --data on it.`,
		Example: `  weir restore --data ./restored monday.weir
  zstd -dc monday.weir.zst | weir restore --data ./restored -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := a.directory()
			if err != nil {
				return err
			}
			in := stoppableReader(cmd.Context(), func() (*os.File, error) {
				if args[0] == "-" {
					return os.Stdin, nil
				}
				return os.Open(args[0])
			})
			defer func() { _ = in.Close() }() // It cannot fail.
			progress, stop := showStages()
			err = embedded.Restore(cmd.Context(), dir, in, progress)
			if stop(); err != nil {
				return err
			}
			return a.result(struct {
				Dir string `json:"dir"`
			}{dir}, "Restored and verified %s.", dir)
		},
	}
}
