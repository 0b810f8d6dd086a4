package backend

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/auth"
)

// answer is the catalog's last HTTP response. Its status is 0 if there was none.
type answer struct {
	status int
	body   []byte
	// awsError is the name of an AWS service's error. The HTTP status of such a service says little.
	awsError  string
	throttled bool
}

type answerKey struct{}

// watch returns a context in which the [transport] records each response. Requests with it must not be concurrent.
func watch(ctx context.Context) (context.Context, *answer) {
	last := &answer{}
	return context.WithValue(ctx, answerKey{}, last), last
}

type trimKey struct{}

// withTrim returns a context in which the [transport] passes each successful response's body through trim.
func withTrim(ctx context.Context, trim func(body []byte) []byte) context.Context {
	return context.WithValue(ctx, trimKey{}, trim)
}

type refsOnlyKey struct{}

// withRefsOnly returns a context in which, if only is set, the [transport] asks for no snapshots but those of the refs.
// iceberg-go has one such choice for all loads.
func withRefsOnly(ctx context.Context, only bool) context.Context {
	return context.WithValue(ctx, refsOnlyKey{}, only)
}

// answerOf also detects throttling. Glue reports that with status 400, and sometimes only in its message.
func answerOf(response *http.Response, body []byte) answer {
	a := answer{status: response.StatusCode, body: body}
	if a.status >= http.StatusBadRequest {
		a.awsError = awsErrorOf(response.Header, body)
		a.throttled = a.status == http.StatusTooManyRequests || strings.Contains(a.awsError, "Throttl") ||
			a.status == http.StatusBadRequest && throttling.Match(body)
	}
	return a
}

// throttling matches whole words, since an error may quote a name such as "throttle_events".
var throttling = regexp.MustCompile(`(?i)\b(rate exceeded|throttled|throttling(exception)?)\b`)

// isRefusal reports whether the catalog objects to the request itself.
func (a *answer) isRefusal() bool { return a.status == http.StatusBadRequest && !a.throttled }

// awsErrorOf returns the error's name from a type such as "com.amazon.coral#ThrottlingException:http://host".
func awsErrorOf(header http.Header, body []byte) string {
	var reply struct {
		Type string `json:"__type"`
	}
	_ = json.Unmarshal(body, &reply)
	name, _, _ := strings.Cut(cmp.Or(header.Get("X-Amzn-Errortype"), reply.Type), ":")
	return name[strings.LastIndex(name, "#")+1:]
}

var awsAuthErrors = []string{
	"UnrecognizedClientException", "InvalidSignatureException", "IncompleteSignatureException", "ExpiredTokenException",
}

// explain adds to a call's error what the last answer shows.
func (a *answer) explain(err error) error {
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case unanswered:
		return auth.Unanswered(section, err)
	case err == nil || a.status < http.StatusBadRequest:
		return err
	case a.throttled:
		return fmt.Errorf("the catalog throttles us (a longer interval means fewer requests): %w", err)
	}
	err = fmt.Errorf("the catalog answered %d: %w", a.status, err)
	switch {
	case a.status == http.StatusUnauthorized || slices.Contains(awsAuthErrors, a.awsError):
		return auth.Mend(err, "check the credentials in catalog.auth")
	case a.status == http.StatusForbidden || a.awsError == "AccessDeniedException":
		return auth.Mend(err, "grant that right to the identity in catalog.auth")
	}
	return err
}

// ofFirstRequest marks the failure of a first request as permanent if a healthy server refused the request, since the
// settings must then be wrong.
func (a *answer) ofFirstRequest(err error) error {
	if a.status == 0 || a.status == http.StatusRequestTimeout ||
		a.status >= http.StatusInternalServerError || a.throttled {
		return err
	}
	return auth.Lasting(err)
}
