package joinflow

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// object is a JSON object whose values have not been looked at.
type object map[string]json.RawMessage

// Encode returns the text of state.json, to replace the previous text.
//
// A later release may add fields without a new format, if older ones can ignore
// them. They are carried over, so that going back for a while loses nothing.
func (f StateFile) Encode(previous []byte) ([]byte, error) {
	text, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	if old, err := ParseStateFile(previous); err == nil {
		// What survives decoding and encoding is what this release knows.
		known, err := json.Marshal(old)
		if err != nil {
			return nil, err
		}
		text = keepUnknown(text, previous, known)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, text, "", "  "); err != nil {
		return nil, err
	}
	return append(indented.Bytes(), '\n'), nil
}

// keepUnknown adds to next the fields that are in previous and not in known, at any
// depth. It returns next itself if there are none, which keeps its order.
func keepUnknown(next, previous, known json.RawMessage) json.RawMessage {
	if bytes.HasPrefix(next, []byte("[")) {
		return keepUnknownInList(next, previous, known)
	}
	nextFields, knownFields := fieldsOf(next), fieldsOf(known)
	if nextFields == nil {
		return next
	}
	changed := false
	for name, value := range fieldsOf(previous) {
		merged := nextFields[name]
		if merged != nil {
			merged = keepUnknown(merged, value, knownFields[name])
		} else if !knownFields.has(name) && !nextFields.has(name) {
			merged = value
		}
		if !bytes.Equal(merged, nextFields[name]) {
			nextFields[name] = merged
			changed = true
		}
	}
	if !changed {
		return next
	}
	text, _ := json.Marshal(nextFields) // Every value has been parsed before.
	return text
}

func keepUnknownInList(next, previous, known json.RawMessage) json.RawMessage {
	nextItems := itemsOf(next)
	previousItems := itemsOf(previous)
	knownItems := itemsOf(known)
	if len(previousItems) != len(knownItems) {
		return next
	}
	for i, item := range nextItems {
		before := slices.IndexFunc(knownItems, func(other json.RawMessage) bool { return identity(other) == identity(item) })
		if before >= 0 {
			nextItems[i] = keepUnknown(item, previousItems[before], knownItems[before])
		}
	}
	text, _ := json.Marshal(nextItems) // Every value has been parsed before.
	return text
}

// identity says which member or which recovery an item of a list is about.
func identity(item json.RawMessage) string {
	fields := fieldsOf(item)
	for _, name := range []string{"memberID", "by"} {
		if id, found := fields[name]; found {
			return string(id)
		}
	}
	return string(item)
}

// has ignores case, as the decoder does.
func (o object) has(name string) bool {
	for own := range o {
		if strings.EqualFold(own, name) {
			return true
		}
	}
	return false
}

// fieldsOf is nil for anything but an object.
func fieldsOf(text json.RawMessage) (fields object) {
	_ = json.Unmarshal(text, &fields)
	return fields
}

// itemsOf is nil for anything but a list.
func itemsOf(text json.RawMessage) (items []json.RawMessage) {
	_ = json.Unmarshal(text, &items)
	return items
}
