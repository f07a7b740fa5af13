package jsonhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
)

// Read decodes a request's body. It ignores fields that it does not know, because the sender may be of a newer
// release. It sets no limit: wrap the body in http.MaxBytesReader, whose error comes back unchanged.
func Read[In any](body io.Reader) (In, error) {
	var in In
	text, err := io.ReadAll(body)
	if err != nil {
		return in, err
	}
	err = json.Unmarshal(text, &in)
	return in, err
}

// ReadStrictly decodes one value, and refuses a field that it does not know. It is for a sender that is the same
// binary, where such a field is a mistake and must not pass for done.
func ReadStrictly[In any](body io.Reader) (In, error) {
	var in In
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&in)
	return in, err
}

// StrictHandler serves a function to a caller that is the same binary. Any error, of the request or of the function,
// is sent as plain text with status 503.
func StrictHandler[In, Out any](do func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in, err := ReadStrictly[In](r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		out, err := do(r.Context(), in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		Write(w, http.StatusOK, out)
	}
}

// Write sends a reply.
func Write[Out any](w http.ResponseWriter, status int, out Out) {
	WriteEncoded(w, status, Encode(out))
}

// Encode returns a reply's body, for a server that sends the same one to many callers. Characters such as "<" stay
// as they are, since people read these bodies with curl.
func Encode[Out any](out Out) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(out) // Every body consists of plain values, which always encode.
	return text.Bytes()
}

// WriteEncoded sends a body that Encode has returned.
func WriteEncoded(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // An error means that the caller has gone.
}
