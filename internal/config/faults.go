package config

import (
	"errors"
	"strings"
)

// Error is a fault in the settings. The process exits with 78 for it.
type Error struct {
	// Where is a file and line, a flag or a variable.
	Where string
	Err   error
}

func (e *Error) Error() string { return e.Where + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// maxFaults is where the search for faults ends. A file with so many is the wrong file.
const maxFaults = 100

// Faults are all that one reading of the settings has found, so that they can be
// fixed in one go.
type Faults []*Error

func (f *Faults) add(where string, err error) {
	switch {
	case err == nil || f.full():
	case len(*f) == maxFaults:
		*f = append(*f, &Error{where, errors.New("there are more faults from here on")})
	default:
		*f = append(*f, &Error{where, err})
	}
}

// include adds an error that already says where it is.
func (f *Faults) include(err error) {
	if fault, found := errors.AsType[*Error](err); found {
		f.add(fault.Where, fault.Err)
	}
}

func (f Faults) full() bool { return len(f) > maxFaults }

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
