package child

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The member has no server, so a call that got as far as etcd would panic.
func TestUnknownCallsAreRefused(t *testing.T) {
	handler := new(member).handler()
	for _, c := range []struct{ method, path, body, want string }{
		{http.MethodPost, "/no-such-call", `{}`, "not found"},
		{http.MethodGet, PathMetrics, `{}`, "Method Not Allowed"},
		{http.MethodPost, PathMetrics, `{"format":"json"}`, "unknown field"},
		{http.MethodPost, PathAlarm, `{"kind":"FIRE","On":true}`, "unknown alarm"},
		{http.MethodPost, PathAlarm, `{"kind":"NONE"}`, "unknown alarm"},
		{http.MethodPost, PathRecord, `{"memberID":"a1","name":""}`, "not valid"},
		{http.MethodPost, PathForget, `null`, "no member"},
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)))
		if reply.Code == http.StatusOK || !strings.Contains(reply.Body.String(), c.want) {
			t.Errorf("%s %s %s: got %d %s", c.method, c.path, c.body, reply.Code, reply.Body)
		}
	}
}
