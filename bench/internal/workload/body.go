package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const idBytes = 4

// bodies makes and checks message bodies, each its number followed by a slice of
// noise. They share no bytes until the noise runs out, so compressing a batch
// gains nothing.
type bodies struct {
	size  int
	noise []byte
}

func newBodies(size int, lean bool) bodies {
	n := 16 << 20
	if lean {
		n = 256 << 10
	}
	b := bodies{size, make([]byte, n)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(b.noise) // The same in every process, for restarts.
	return b
}

func (b *bodies) noiseFor(id int) []byte {
	n := b.size - idBytes
	at := id * n % (len(b.noise) - n)
	return b.noise[at : at+n]
}

func (b *bodies) fill(body []byte, id int) {
	binary.LittleEndian.PutUint32(body, uint32(id))
	copy(body[idBytes:], b.noiseFor(id))
}

func (b *bodies) body(id int) []byte {
	body := make([]byte, b.size)
	b.fill(body, id)
	return body
}

// check returns the number of an intact body.
func (b *bodies) check(body []byte) (int, error) {
	if len(body) != b.size {
		return 0, fmt.Errorf("got a body of %d bytes, not %d", len(body), b.size)
	}
	id := idOf(body)
	if id >= maxMessages || !bytes.Equal(body[idBytes:], b.noiseFor(id)) {
		return 0, fmt.Errorf("message %d is corrupt", id)
	}
	return id, nil
}

// idOf reads a body's number, and leaves it to check to refuse a short one.
func idOf(body []byte) int {
	if len(body) < idBytes {
		return 0
	}
	return int(binary.LittleEndian.Uint32(body))
}

// scramble is a random number that publisher and handler can both work out from
// a message's number. It is SplitMix64, which never gives two numbers the same.
func scramble(id int) uint64 {
	x := uint64(id+1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// pick is a message's random choice among n.
func pick[N ~int | ~int64](id int, n N) N { return N(scramble(id) % uint64(n)) }
