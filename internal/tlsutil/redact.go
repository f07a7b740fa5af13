package tlsutil

// This file keeps secrets out of anything that is printed. A type that holds one embeds
// redacted, and keeps the secret in a hidden field. It takes both: fmt does not call the
// methods of a value that it finds in an unexported field of another struct.

import (
	"fmt"
	"io"
)

// mask is printed in the place of a value that holds a secret.
const mask = "********"

// redacted makes the type that embeds it print as the mask, with every verb of fmt, and
// in JSON and in the log.
type redacted struct{}

// String returns the mask.
func (redacted) String() string { return mask }

// Format writes the mask, whatever the verb.
func (redacted) Format(out fmt.State, _ rune) { _, _ = io.WriteString(out, mask) }

// MarshalText returns the mask. JSON and YAML encoders use it.
func (redacted) MarshalText() ([]byte, error) { return []byte(mask), nil }

// hidden holds a value where fmt does not reach it by reflection.
//
// Inside a struct, fmt prints a pointer as an address. But when the verb does not suit a
// pointer, as %s does not, it follows the pointer once. The value is therefore behind two.
//
// == compares the addresses, so it only tells whether a hidden is the zero value or a copy.
type hidden[T any] struct{ value **T }

func hide[T any](value T) hidden[T] {
	pointer := &value
	return hidden[T]{value: &pointer}
}

// reveal returns the value, or the zero value if nothing was hidden.
func (h hidden[T]) reveal() T {
	if h.value == nil {
		var zero T
		return zero
	}
	return **h.value
}
