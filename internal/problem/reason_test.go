package problem

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryReasonHasASectionInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	var sections []Reason
	for _, heading := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllSubmatch(page, -1) {
		sections = append(sections, Reason(heading[1]))
	}
	slices.Sort(sections)
	if !slices.Equal(sections, Reasons()) {
		t.Errorf("the docs have\n%v\nand the catalogue has\n%v", sections, Reasons())
	}
}

func TestReleasedReasonsKeepTheirSeverity(t *testing.T) {
	released := map[Severity]string{
		Warning: `WaitingForServers CatchingUp EtcdStarting MemberUnreachable QuotaLow UpkeepFailed SnapshotFailed
			CertificateExpiring`,
		Critical: `Unauthorized Forbidden TooManyRequests BadRequest NotFound ServerUnreachable TokenRejected CAMismatch
			ReachedSelf PeerUnreachable NameConflict ClockSkew VersionSkew Removed ClusterExists ClusterMismatch Cloned
			Superseded EtcdFailed NoQuorum PortInUse DataDamaged DiskFull QuotaExceeded`,
	}
	for severity, names := range released {
		for name := range strings.FieldsSeq(names) {
			if known, found := catalogue[Reason(name)]; !found || known.severity != severity {
				t.Errorf("%s was released as %s, and is now %q", name, severity, known.severity)
			}
		}
	}
}

func TestHTTPStatus(t *testing.T) {
	for reason, want := range map[Reason]int{
		Unauthorized:        http.StatusUnauthorized,
		TokenRejected:       http.StatusUnauthorized,
		Forbidden:           http.StatusForbidden,
		TooManyRequests:     http.StatusTooManyRequests,
		BadRequest:          http.StatusBadRequest,
		NotFound:            http.StatusNotFound,
		NoQuorum:            http.StatusServiceUnavailable,
		"FromALaterRelease": http.StatusServiceUnavailable,
	} {
		if got := reason.HTTPStatus(); got != want {
			t.Errorf("%s has status %d, not %d", reason, got, want)
		}
	}
}
