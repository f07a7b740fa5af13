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

// findCredentials takes the first source that has any. minio-go's own chain drops
// the errors of the others, which are just what an operator needs if none has.
func findCredentials(instanceRole bool, region string) (*credentials.Credentials, error) {
	type source struct {
		provider credentials.Provider
		// explain says why the source gave none, or nothing if it is not in use.
		explain func(error) string
	}
	sources := []source{{&credentials.EnvAWS{}, explainVariables}, {&credentials.FileAWSCredentials{}, explainFile}}
	// With a token file, this provider calls STS and never the metadata service.
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		provider := &credentials.IAM{Endpoint: os.Getenv("AWS_ENDPOINT_URL_STS"), Region: region}
		sources = append(sources, source{provider, func(err error) string { return fmt.Sprint("web identity: ", err) }})
	} else if instanceRole {
		sources = append(sources, source{&credentials.IAM{}, func(err error) string { return fmt.Sprint("the instance's role: ", err) }})
	}

	var causes []string
	for _, s := range sources {
		keys := credentials.New(s.provider)
		value, err := keys.GetWithContext(&credentials.CredContext{Client: &http.Client{Timeout: 10 * time.Second}})
		if err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "" {
			return keys, nil
		}
		if cause := s.explain(cmp.Or(err, errors.New("the answer has no keys"))); cause != "" {
			causes = append(causes, cause)
		}
	}
	if len(causes) > 0 {
		return nil, problem.New(problem.SnapshotFailed, "the credentials for S3 cannot be used: %s", strings.Join(causes, "; ")).
			Hintf("fix that; a file must be readable for the daemon's user, and under systemd must lie outside /home and /root")
	}
	return nil, problem.New(problem.SnapshotFailed, "there are no credentials for S3").
		Hintf("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_SHARED_CREDENTIALS_FILE, AWS_WEB_IDENTITY_TOKEN_FILE or s3-instance-role")
}

func explainVariables(error) string {
	if os.Getenv("AWS_ACCESS_KEY_ID")+os.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		return ""
	}
	return "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set"
}

// explainFile does not pass the library's error on, which may quote a secret line.
func explainFile(error) string {
	named := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	home, _ := os.UserHomeDir()
	path := cmp.Or(named, filepath.Join(home, ".aws", "credentials"))
	text, err := os.ReadFile(path)
	switch {
	case named == "" && errors.Is(err, fs.ErrNotExist):
		return ""
	case err != nil:
		return err.Error()
	case len(text) == 0:
		return ""
	}
	return fmt.Sprintf("%s has no section [%s] with aws_access_key_id and aws_secret_access_key, or has a line of another form",
		path, cmp.Or(os.Getenv("AWS_PROFILE"), "default"))
}
