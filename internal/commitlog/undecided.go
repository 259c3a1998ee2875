package commitlog

// Mark is a frame without its payload.
type Mark struct {
	Term, Index uint64
	At          Position
	Bytes       int64
}

// Mark describes a frame that has been written.
func (f *Frame) Mark() Mark { return Mark{f.Term, f.Index, f.At, int64(len(f.Buf))} }

// Undecided stands between the frames of a log, as they were written, and whoever
// applies them. It holds each back until one shows that it was committed, and
// drops those that were replaced first. A single node's frames go straight through.
type Undecided struct {
	Read  func(Position) (Frame, error)
	Visit func(*Frame) error
	// Marks are the frames held back, in order.
	Marks []Mark
}

// Add takes the next frame that was written.
func (u *Undecided) Add(f *Frame) error {
	for n := len(u.Marks); n > 0 && u.Marks[n-1].Index >= f.Index; n-- {
		u.Marks = u.Marks[:n-1]
	}
	if len(u.Marks) == 0 && f.Unsure == 0 {
		return u.Visit(f)
	}
	u.Marks = append(u.Marks, f.Mark())
	if f.Unsure == maxUnsure {
		return nil
	}
	return u.release(f.Index - min(uint64(f.Unsure), f.Index))
}

// Flush takes all that is held back as committed, as a node that is alone must: it may have been.
func (u *Undecided) Flush() error { return u.release(^uint64(0)) }

func (u *Undecided) release(committed uint64) error {
	for len(u.Marks) > 0 && u.Marks[0].Index <= committed {
		f, err := u.Read(u.Marks[0].At)
		if u.Marks = u.Marks[1:]; err == nil {
			err = u.Visit(&f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
