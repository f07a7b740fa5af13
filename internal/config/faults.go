package config

import (
	"errors"
	"fmt"
	"strings"
)

// Error is one fault in the settings. The process exits with 78 for it.
type Error struct {
	// Where is a file and line, a flag or a variable.
	Where string
	Err   error
}

func (e *Error) Error() string { return e.Where + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// maxFaults ends the search for faults. A file with so many is most likely the wrong file.
const maxFaults = 100

// Faults are all the faults that one run has found, so that they can be fixed together.
type Faults []*Error

// add notes a fault, unless err is nil. After maxFaults it notes once that there are more.
func (f *Faults) add(where string, err error) {
	if err == nil || f.isFull() {
		return
	}
	if len(*f) == maxFaults {
		err = errors.New("there are more faults from here on, which are not listed")
	}
	*f = append(*f, &Error{Where: where, Err: err})
}

// addForSetting notes a fault in the value of the named setting.
func (f *Faults) addForSetting(where, name string, err error) {
	f.add(where, fmt.Errorf("%s: %w", name, err))
}

// include notes an *Error, which already says where it is. It does nothing for nil.
func (f *Faults) include(err error) {
	if fault, found := errors.AsType[*Error](err); found {
		f.add(fault.Where, fault.Err)
	}
}

func (f Faults) isFull() bool { return len(f) > maxFaults }

// orNil returns the faults as an error, if there are any.
func (f Faults) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

func (f Faults) Error() string {
	texts := make([]string, len(f))
	for i, fault := range f {
		texts[i] = fault.Error()
	}
	return strings.Join(texts, "; ")
}

func (f Faults) Unwrap() []error {
	errs := make([]error, len(f))
	for i, fault := range f {
		errs[i] = fault
	}
	return errs
}
