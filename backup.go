package weir

import (
	"context"
	"io"
	"time"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Progress is how far a backup, restore, check or repair has got.
type Progress struct {
	Stage       string // What is being done, in words for a person.
	Done, Total int64  // Bytes, within the stage.
}

// endBackupWait bounds the goodbye to a broker, which ends the backup anyway once it goes unread.
const endBackupWait = 5 * time.Second

// Backup writes to w a consistent copy of the whole broker, with all that was
// confirmed before the call. Publishing and consuming go on meanwhile, but no disk
// is given back. Everything is verified as it is read, and damage is [ErrCorrupt].
//
// A write to w that takes over two minutes ends the backup. Syncing w is up to the
// caller. progress may be nil. Package embedded restores a backup.
func (c *Client) Backup(ctx context.Context, w io.Writer, progress func(Progress)) error {
	admin := c.broker.Admin()
	begun, err := admin.BeginBackup(ctx, &weirv1.BeginBackupRequest{})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endBackupWait)
		defer cancel()
		_, _ = admin.EndBackup(ctx, &weirv1.EndBackupRequest{Session: begun.GetSession()})
	}()
	for offset := uint64(0); ; {
		page, err := admin.ReadBackup(ctx, &weirv1.ReadBackupRequest{Session: begun.GetSession(), Offset: offset})
		if err != nil {
			return err
		}
		if _, err := w.Write(page.GetData()); err != nil {
			return err
		}
		if offset += uint64(len(page.GetData())); progress != nil {
			progress(Progress{Stage: "copying", Done: page.GetDone(), Total: page.GetTotal()})
		}
		if page.GetLast() {
			return nil
		}
	}
}
