package config

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
)

// HTTP serves metrics, probes and the status page. With no Listen nothing is served.
type HTTP struct {
	Listen string
	// Auth guards the status page alone.
	Auth auth.Credentials
}

var monitoringKeys = slices.Concat([]key{
	groupKey("http.listen", scalar("HOST:PORT", parseListen), "", "serve metrics, probes and the status page here",
		func(c *Config) *string { return &c.HTTP.Listen }).asMain(),
	pipelineKey("stale-after", duration(time.Second, 365*day), "10m", "health turns red when a record waits this long",
		func(p *spec.Pipeline) *time.Duration { return &p.StaleAfter }),
	pipelineKey("dead-letters.unhealthy-above", scalar("PERCENT", parsePercent), "5%",
		"health turns red when more of a topic's recent records do not fit, or have rescued values",
		func(p *spec.Pipeline) *float64 { return &p.DeadLetters.UnhealthyAbove }),
}, authKeys("http", ofGroup(func(c *Config) *auth.Credentials { return &c.HTTP.Auth }), auth.TypeToken))

// parseListen also takes an empty host, for every interface, and port 0, for any free port.
func parseListen(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil || strings.Contains(text, "://") {
		return "", fmt.Errorf("%s is not an address to listen on; write host:port, such as 127.0.0.1:8080, "+
			"or :8080 for every interface", suggest.Quote(text))
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("%s has no valid port; use one up to 65535, or 0 for any that is free",
			suggest.Quote(text))
	}
	if net.ParseIP(host) == nil && host != "" && !hostName.MatchString(host) {
		return "", fmt.Errorf("%s has no valid host; give a name or an IP address of this machine", suggest.Quote(text))
	}
	return text, nil
}

var percentage = regexp.MustCompile(`^(\d{1,3}(?:\.\d{1,9})?) ?%$`)

// parsePercent returns a fraction between 0 and 1. It requires the % sign, since a bare number is ambiguous.
func parsePercent(text string) (float64, error) {
	if match := percentage.FindStringSubmatch(text); match != nil {
		if percent, err := strconv.ParseFloat(match[1], 64); err == nil && percent <= 100 {
			return percent / 100, nil
		}
	}
	return 0, fmt.Errorf("%s is not a percentage; give one from 0%% to 100%%, such as 0.5%%", suggest.Quote(text))
}
