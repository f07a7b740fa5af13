package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// credentialsTimeout limits each call to a service that hands out credentials.
const credentialsTimeout = 10 * time.Second

// credentialSource is one place where the credentials for S3 may be.
type credentialSource struct {
	provider credentials.Provider
	// explain says why the source gave no credentials. It returns "" if the source is not in use.
	explain func(error) string
}

// credentialSources returns the sources in the order in which they are tried.
func credentialSources(instanceRole bool, region string) []credentialSource {
	sources := []credentialSource{
		{provider: &credentials.EnvAWS{}, explain: explainVariables},
		{provider: &credentials.FileAWSCredentials{}, explain: explainFile},
	}
	switch {
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		// With a token file, this provider calls STS and never the metadata service.
		sources = append(sources, credentialSource{
			provider: &credentials.IAM{Endpoint: os.Getenv("AWS_ENDPOINT_URL_STS"), Region: region},
			explain:  func(err error) string { return "web identity: " + err.Error() },
		})
	case instanceRole:
		sources = append(sources, credentialSource{
			provider: &credentials.IAM{},
			explain:  func(err error) string { return "the instance's role: " + err.Error() },
		})
	}
	return sources
}

// findCredentials returns those of the first source that has any. minio-go's own chain of sources
// is not used because it drops their errors, which the operator needs when no source works.
func findCredentials(instanceRole bool, region string) (*credentials.Credentials, error) {
	var causes []string
	for _, source := range credentialSources(instanceRole, region) {
		found, err := source.read()
		if err == nil {
			return found, nil
		}
		if cause := source.explain(err); cause != "" {
			causes = append(causes, cause)
		}
	}
	if len(causes) > 0 {
		return nil, problem.New(problem.SnapshotFailed,
			"the credentials for S3 cannot be used: %s", strings.Join(causes, "; ")).
			Hintf("correct the credentials. If they are in a file, the daemon's user must be able to read it, " +
				"and under systemd it must be outside /home and /root")
	}
	return nil, problem.New(problem.SnapshotFailed, "there are no credentials for S3").
		Hintf("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or set one of " +
			"AWS_SHARED_CREDENTIALS_FILE, AWS_WEB_IDENTITY_TOKEN_FILE and s3-instance-role")
}

func (s credentialSource) read() (*credentials.Credentials, error) {
	found := credentials.New(s.provider)
	value, err := found.GetWithContext(&credentials.CredContext{Client: &http.Client{Timeout: credentialsTimeout}})
	if err != nil {
		return nil, err
	}
	if value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return nil, errors.New("the answer has no keys")
	}
	return found, nil
}

func explainVariables(error) string {
	if os.Getenv("AWS_ACCESS_KEY_ID") == "" && os.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		return ""
	}
	return "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set"
}

// explainFile does not pass on the library's error, which may quote a line with a secret.
func explainFile(error) string {
	namedPath := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	home, _ := os.UserHomeDir()
	path := cmp.Or(namedPath, filepath.Join(home, ".aws", "credentials"))

	text, err := os.ReadFile(path)
	switch {
	case namedPath == "" && errors.Is(err, fs.ErrNotExist):
		return ""
	case err != nil:
		return err.Error()
	case len(text) == 0:
		return ""
	}
	profile := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	return fmt.Sprintf("%s has no section [%s] with aws_access_key_id and aws_secret_access_key, "+
		"or has a line that cannot be parsed", path, profile)
}
