package salvage

// begin starts a stage of so many bytes.
func (x *exam) begin(stage string, total int64) {
	x.stage, x.done, x.total = stage, 0, total
	x.tell()
}

// advance counts bytes towards the stage, and reports whether to go on.
func (x *exam) advance(bytes int) error {
	const step = 1 << 20
	if x.done += int64(bytes); x.done-x.reported >= step {
		x.tell()
	}
	return x.ctx.Err()
}

func (x *exam) tell() {
	if x.reported = x.done; x.Progress != nil {
		x.Progress(x.stage, x.done, max(x.total, x.done))
	}
}
