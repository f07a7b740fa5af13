package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

var errDeclined = errors.New("the answer was not yes, so nothing was changed")

// confirm returns nil only if the operator says yes, at the terminal or with --yes. Input
// from a pipe is no answer, since it may be the rest of a script.
func (a *app) confirm(ctx context.Context, question string) error {
	if a.yes {
		return nil
	}
	if !a.console.canAsk {
		return usageErrorf("%s There is no terminal to ask on; add --yes to go ahead", question)
	}
	_, _ = fmt.Fprint(a.console.errOut, printable(question)+" [y/N] ")

	// A read from the terminal cannot be interrupted. After Ctrl-C, it ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.console.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
		return errDeclined
	case <-ctx.Done():
		return errDeclined
	}
}
