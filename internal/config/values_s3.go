package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// errEndpoint does not quote the endpoint, which may have credentials in it.
var errEndpoint = errors.New("it must be a host name such as s3.example.com, or a URL such as " +
	"http://s3.example.com:9000, with no credentials, bucket or path")

func parseEndpoint(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil {
		return "", errEndpoint
	}
	isHTTP := endpoint.Scheme == "https" || endpoint.Scheme == "http"
	hasOnlyHost := *endpoint == url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}
	if !isHTTP || !hasOnlyHost || endpoint.Hostname() == "" {
		return "", errEndpoint
	}
	return endpoint.String(), nil
}

var bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)

func parseBucket(text string) (string, error) {
	if !bucketPattern.MatchString(text) {
		return "", fmt.Errorf("%q is not the name of a bucket; a folder goes in s3-folder", text)
	}
	return text, nil
}

// parseFolder gives the folder as objects' keys have it, without "." or a stray slash.
func parseFolder(text string) (string, error) {
	folder := path.Clean(strings.Trim(text, "/"))
	if folder == "." {
		return "", nil
	}
	return folder, nil
}

func parseBucketLookup(text string) (BucketLookup, error) {
	lookup := BucketLookup(strings.ToLower(text))
	switch lookup {
	case LookupAuto, LookupDNS, LookupPath:
		return lookup, nil
	}
	return "", fmt.Errorf("%q is not one of auto, dns and path", text)
}
