package snapshot

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Preamble is the line of JSON that comes before a snapshot's bytes, when a command sends a
// snapshot to the daemon or the daemon sends one to a command.
type Preamble struct {
	Source *Source `json:"source,omitempty"`
	Token  string  `json:"token,omitempty"`
}

// maxPreamble has room for the largest side file in base64, and for the other fields.
const maxPreamble = 2 * MaxKeys

// ReadPreamble reads the first line of body. If the line has a Source, reading that Source yields
// the rest of body, and closing it closes body.
func ReadPreamble(body io.ReadCloser) (Preamble, error) {
	buffered := bufio.NewReaderSize(body, maxPreamble)
	line, err := buffered.ReadSlice('\n')
	if err != nil {
		return Preamble{}, badPreamble()
	}
	var preamble Preamble
	if err := json.Unmarshal(line, &preamble); err != nil {
		return Preamble{}, badPreamble()
	}
	if preamble.Source != nil {
		preamble.Source.ReadCloser = readCloser{Reader: buffered, Closer: body}
	}
	return preamble, nil
}

func badPreamble() *problem.Problem {
	return problem.New(problem.BadRequest, "the body does not begin with the JSON that this route takes")
}

type readCloser struct {
	io.Reader
	io.Closer
}
