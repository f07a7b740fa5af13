package jsonhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

type message struct {
	Text string `json:"text"`
}

func TestCall(t *testing.T) {
	failure := string(Encode(api.NewFailure(http.StatusForbidden, problem.New(problem.Forbidden, "not for you"))))
	tests := []struct {
		name     string
		status   int
		body     string
		maxReply int64
		want     string
		wantErr  error
		refused  bool
	}{
		{name: "success", status: 200, body: `{"text":"yes"}`, want: "yes"},
		{name: "a field of a newer release", status: 200, body: `{"text":"yes","new":1}`, want: "yes"},
		{name: "at the limit", status: 200, body: `{"text":"yes"}`, maxReply: 14, want: "yes"},
		{name: "over the limit", status: 200, body: `{"text":"yes"}`, maxReply: 13, wantErr: ErrNotJSON},
		{name: "a web page", status: 200, body: "<html>", wantErr: ErrNotJSON},
		{name: "another success status", status: 202, body: `{"text":"yes"}`, wantErr: ErrNotSupervisor},
		{name: "another server's error", status: 502, body: "bad gateway", wantErr: ErrNotSupervisor},
		{name: "a supervisor's error", status: 403, body: failure, refused: true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, sent := r.Header["Idempotency-Key"]; sent {
					t.Error("the mark of a repeatable call was sent")
				}
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			}))
			defer server.Close()
			client := Client{HTTP: server.Client(), MaxReply: test.maxReply, Repeatable: true, Refusal: APIFailure}
			got, err := Call[message](t.Context(), client, server.URL, message{})
			if _, refused := errors.AsType[*api.Failure](err); refused != test.refused {
				t.Fatalf("got error %v, want a failure: %t", err, test.refused)
			}
			if !test.refused && (got.Text != test.want || !errors.Is(err, test.wantErr)) {
				t.Errorf("got %q, %v; want %q, %v", got.Text, err, test.want, test.wantErr)
			}
		})
	}
}

func TestNoAnswerRewordsTheError(t *testing.T) {
	reworded := errors.New("reworded")
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	client := Client{HTTP: server.Client(), Refusal: APIFailure, NoAnswer: func(error) error { return reworded }}
	if _, err := Call[message](t.Context(), client, server.URL, message{}); !errors.Is(err, reworded) {
		t.Errorf("got %v", err)
	}
}

func TestStrictHandler(t *testing.T) {
	handler := StrictHandler(func(_ context.Context, in message) (message, error) {
		if in.Text == "" {
			return in, errors.New("no text")
		}
		return in, nil
	})
	for body, want := range map[string]string{
		`{"text":"<a>"}`:       `200 {"text":"<a>"}`,
		`{}`:                   `503 no text`,
		`{"text":"a","new":1}`: `503 json: unknown field "new"`,
	} {
		reply := httptest.NewRecorder()
		handler(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		if got := fmt.Sprint(reply.Code, " ", strings.TrimSpace(reply.Body.String())); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestReadKeepsTheErrorOfALimit(t *testing.T) {
	body := http.MaxBytesReader(nil, io.NopCloser(strings.NewReader(`{"text":"long"}`)), 4)
	_, err := Read[message](body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge {
		t.Errorf("got %v", err)
	}
}
