package main

import (
	"encoding/json"
	"errors"
	"fmt"
)

// outputFormat is the value of --output. It is empty, which means text, until that is given.
type outputFormat string

const (
	formatText outputFormat = "text"
	formatJSON outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(text string) error {
	format := outputFormat(text)
	if format != formatText && format != formatJSON {
		return errors.New("it must be text or json")
	}
	*f = format
	return nil
}

func (a *app) wantsJSON() bool { return a.output == formatJSON }

// showMessage prints a result as JSON, or else the one line that sums it up.
func showMessage[Result any](a *app, result Result, message string) error {
	return showVerbatim(a, result, printable(message))
}

// showVerbatim is showMessage for text that a shell or a program reads, and that must
// therefore stay exactly as it is.
func showVerbatim[Result any](a *app, result Result, text string) error {
	if a.wantsJSON() {
		return printJSON(a.console, result)
	}
	_, err := fmt.Fprintln(a.console.out, text)
	return err
}

// showTable prints a result as JSON, or else as a table whose first row has the headings.
func showTable[Result any](a *app, result Result, rows [][]string) error {
	if a.wantsJSON() {
		return printJSON(a.console, result)
	}
	a.console.printTable(rows)
	return nil
}

func printJSON[Value any](c *console, value Value) error {
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
