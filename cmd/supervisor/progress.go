package main

import (
	"fmt"
	"sync"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
)

// eraseLine has a terminal go to the start of the line and clear it.
const eraseLine = "\r\x1b[K"

// progress is what the console has shown of a long job. Steps come from several goroutines.
type progress struct {
	mu       sync.Mutex
	lastStep string
	// onScreen means that the terminal's last line is a step that must be erased.
	onScreen bool
}

// showProgress shows one step. On a terminal, one line is drawn again and again. Elsewhere,
// as in a log, each step gets one line, and bytes are not counted.
func (c *console) showProgress(step api.Progress) {
	c.progress.mu.Lock()
	defer c.progress.mu.Unlock()
	isNewStep := step.Doing != c.progress.lastStep
	c.progress.lastStep = step.Doing
	if !c.canRedraw {
		if isNewStep {
			c.note(step.Doing)
		}
		return
	}

	line := printable(step.Doing)
	if step.Total > 0 {
		line += fmt.Sprintf(": %s of %s (%d%%)", health.Size(step.Done), health.Size(step.Total), 100*step.Done/step.Total)
	}
	_, _ = fmt.Fprint(c.errOut, eraseLine+line)
	c.progress.onScreen = true
}

// clearProgress erases the last step from a terminal, before anything else is printed.
func (c *console) clearProgress() {
	c.progress.mu.Lock()
	defer c.progress.mu.Unlock()
	if c.progress.onScreen {
		_, _ = fmt.Fprint(c.errOut, eraseLine)
	}
	c.progress.onScreen = false
}
