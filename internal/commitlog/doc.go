// Package commitlog keeps an append-only sequence of checksummed frames in a
// directory. It knows nothing of what the frames hold.
//
// # Files
//
//	manifest                 lists every segment, and how far each is known to be synced
//	0000000000000007.seg     a segment: a header, then frames, end to end
//	0000000000000007-….torn  bytes cut from a torn tail, kept for a person to look at
//
// Main segments are preallocated and replayed in order; the last is active and
// the others are sealed. Side segments hold copies of old data and are only
// ever read by position. The manifest is the one authority: a segment's number
// is entered there before its file is made, and struck out before the file is
// deleted, so no crash leaves a file whose owner is in doubt.
//
// # Telling a torn tail from damage
//
// Bytes that do not parse are damage if anything proves they were once synced:
// the manifest, which records each seal, clean close and recovery, or a later
// frame, each of which records the offset synced when it was written. Damage is
// never cut. Anything else is a torn tail, which is set aside and erased. Damage
// to the last group of frames before a crash cannot be told from a torn tail.
//
// # Logs that do not open
//
// A Survey reads a log however damaged, and changes nothing. Assemble makes a new
// log of the segments that a Survey lends, or that a backup holds.
//
// # What is assumed of the disk
//
//   - Once Sync returns, the file's bytes and length survive a power cut, and
//     once SyncDir returns, so do the directory's names.
//   - Until then, any part of a write may be kept, lost or garbled, in any order.
//     But a write never harms bytes outside its own range, even within a sector.
//   - After a failed sync, the page cache may show bytes that the disk lacks.
//     Reads that follow a successful Sync and a DropCache show the disk itself.
//   - Overwriting allocated bytes needs no free space. Where it does, as on
//     copy-on-write file systems, a full disk counts as a failed write.
//   - Stored bytes may rot, and files may be cut short, deleted or swapped. That
//     is detected, and is never mistaken for the end of the log, save as above.
package commitlog
