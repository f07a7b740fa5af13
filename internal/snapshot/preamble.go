package snapshot

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Preamble is the line of JSON before a snapshot's bytes, in either direction.
type Preamble struct {
	Source *Source `json:"source,omitempty"`
	Token  string  `json:"token,omitempty"`
}

func ReadPreamble(body io.ReadCloser) (p Preamble, _ error) {
	in := bufio.NewReaderSize(body, 2*MaxKeys)
	if line, err := in.ReadSlice('\n'); err != nil || json.Unmarshal(line, &p) != nil {
		return p, problem.New(problem.BadRequest, "the body does not begin with the JSON that this route takes")
	}
	if p.Source != nil {
		p.Source.ReadCloser = struct {
			io.Reader
			io.Closer
		}{in, body}
	}
	return p, nil
}
