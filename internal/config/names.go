package config

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

var (
	topicName  = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	branchName = regexp.MustCompile(`^[\pL\pN_./-]+$`)
	hostName   = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,253}$`)
)

func parseTopic(text string) (string, error) {
	if !topicName.MatchString(text) || text == "." || text == ".." {
		return "", fmt.Errorf("%s is not a Kafka topic name; use up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'",
			suggest.Quote(text))
	}
	return text, nil
}

func parseTopicRegex(text string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(text); err != nil {
		return nil, fmt.Errorf("%.200w; the syntax is RE2, where .* stands for any text", err)
	}
	return regexp.Compile(`^(?:` + text + `)$`)
}

func parseBranch(text string) (string, error) {
	if !branchName.MatchString(text) || utf8.RuneCountInString(text) > 200 {
		return "", fmt.Errorf("%s is not a branch name; use up to 200 letters, digits, '.', '_', '-' and '/'",
			suggest.Quote(text))
	}
	return text, nil
}

func parseGroup(text string) (string, error) {
	if len(text) > spec.MaxNameLength || !spec.Printable(text) {
		return "", fmt.Errorf("%s is not a group name; use up to %d printable characters",
			suggest.Quote(text), spec.MaxNameLength)
	}
	return text, nil
}

// parseAddress returns one spelling of each address, so that replicas agree on each other's names.
func parseAddress(text string) (string, error) {
	if strings.Contains(text, "://") {
		return "", fmt.Errorf("%s is a URL; write host:port without a scheme", suggest.Quote(text))
	}
	host, portText, err := net.SplitHostPort(text)
	ip, notIP := netip.ParseAddr(host)
	if err != nil || notIP != nil && !hostName.MatchString(host) {
		return "", fmt.Errorf("%s is not an address; write host:port, with commas between several", suggest.Quote(text))
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", fmt.Errorf("%s has no valid port; use one from 1 to 65535", suggest.Quote(text))
	}
	if notIP == nil {
		return netip.AddrPortFrom(ip, uint16(port)).String(), nil
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(port, 10)), nil
}

func parseRegistryURL(text string) (string, error) {
	return parseServerURL(text, "https://registry.example.com", "schema-registry.auth")
}

func parseServerURL(text, example, credentialsKey string) (string, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return "", fmt.Errorf("%s is not an http:// or https:// URL, such as %s", suggest.Quote(text), example)
	}
	if parsed.User != nil {
		return "", fmt.Errorf("the URL holds credentials, which would reach logs; put them in %s", credentialsKey)
	}
	return text, nil
}
