package main

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
)

// progress shows a long job on standard error. On a terminal, one line is drawn
// over and over; elsewhere each step gets a line, and bytes are not counted.
type progress struct {
	mu    sync.Mutex
	doing string
	drawn bool
}

func (p *progress) report(step api.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line, again := printable(step.Doing), step.Doing == p.doing
	p.doing = step.Doing
	switch {
	case !term.IsTerminal(int(os.Stderr.Fd())) || os.Getenv("TERM") == "dumb":
		if !again {
			fmt.Fprintln(os.Stderr, line)
		}
		return
	case step.Total > 0:
		line += fmt.Sprintf(": %s of %s (%d%%)", health.Size(step.Done), health.Size(step.Total), 100*step.Done/step.Total)
	}
	p.drawn = true
	fmt.Fprint(os.Stderr, "\r\x1b[K"+line)
}

// clear makes way for other output.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	p.drawn = false
}
