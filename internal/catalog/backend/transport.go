package backend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/cenkalti/backoff/v5"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/dest"
)

const (
	section = "catalog"

	maxAnswerBytes   = 1 << 30
	maxThrottledTime = 20 * time.Second
	firstPause       = 200 * time.Millisecond
)

// transport sends a catalog's requests. It signs them, retries while it is throttled, and records each response for
// [watch]. It retries nothing else, and follows no redirect.
type transport struct {
	next http.RoundTripper
	// aws is nil unless requests are signed. service is the AWS service that they are signed for.
	aws     *aws.Config
	service string
}

func newTransport(ctx context.Context, settings dest.CatalogSettings, service string) (*transport, error) {
	next, err := auth.HTTP(section, settings.Auth, settings.TLS)
	if err != nil || settings.Auth.Type != auth.TypeAWS {
		return &transport{next: next}, err
	}
	if match := awsHost.FindStringSubmatch(settings.URL); match != nil {
		settings.Auth.Region = cmp.Or(settings.Auth.Region, match[2])
	}
	loaded, err := auth.AWS(ctx, section, settings.Auth)
	if err == nil && loaded.Region == "" {
		err = auth.Mend(errors.New("no AWS region is set"), "give catalog.auth.region or AWS_REGION")
	}
	return &transport{next: next, aws: &loaded, service: service}, err
}

var awsHost = regexp.MustCompile(`\b(glue|s3tables)(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)`)

// awsService is the name to sign for. Any other host is taken to be behind an API gateway.
func awsService(host string) string {
	if match := awsHost.FindStringSubmatch(host); match != nil {
		return match[1]
	}
	return "execute-api"
}

func (t *transport) close() { (&http.Client{Transport: t.next}).CloseIdleConnections() }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	last, watched := ctx.Value(answerKey{}).(*answer)
	if !watched {
		last = &answer{}
	}
	var body []byte
	if request.Body != nil {
		var err error
		body, err = io.ReadAll(request.Body)
		if errors.Join(err, request.Body.Close()) != nil {
			return nil, errors.New("the request cannot be read")
		}
	}
	giveUp := time.Now().Add(maxThrottledTime)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(giveUp) {
		giveUp = deadline
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = firstPause, 2
	for {
		*last = answer{}
		response, err := t.send(request, body, last)
		if err != nil || !last.throttled {
			return response, err
		}
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
		pause := max(pauses.NextBackOff(), time.Duration(seconds)*time.Second)
		if time.Until(giveUp) < pause {
			return response, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// send returns a response whose body is in memory.
func (t *transport) send(original *http.Request, body []byte, last *answer) (*http.Response, error) {
	request := original.Clone(original.Context())
	if len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
	}
	if only, _ := request.Context().Value(refsOnlyKey{}).(bool); only {
		query := request.URL.Query()
		query.Set("snapshots", "refs")
		request.URL.RawQuery = query.Encode()
	}
	if t.aws != nil {
		if err := t.sign(request, body); err != nil {
			return nil, err
		}
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	// Following a redirect with a GET would turn a commit into a successful load, and could send secret headers to
	// another host.
	if to, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		redirect := fmt.Errorf("the catalog redirects to %s://%s%.200s", to.Scheme, to.Host, to.EscapedPath())
		return nil, auth.Mend(redirect, "write the final address in catalog.url")
	}
	trim, ok := request.Context().Value(trimKey{}).(func([]byte) []byte)
	if ok && response.StatusCode == http.StatusOK {
		text = trim(text)
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	*last = answerOf(response, text)
	return response, nil
}

func (t *transport) sign(request *http.Request, body []byte) error {
	keys, err := t.aws.Credentials.Retrieve(request.Context())
	if err != nil {
		return fmt.Errorf("no AWS credentials (check catalog.auth): %w", err)
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(body))
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(request.Context(), keys, request, hash, t.service, t.aws.Region, time.Now())
}
