package backend

import (
	"net/url"
	"strings"
)

// MetadataLimit returns the largest table metadata that the catalog takes, in bytes, or 0 if no limit is known.
func (c *Catalog) MetadataLimit() int64 {
	address, err := url.Parse(c.settings.URL)
	switch {
	case err != nil || !c.IsREST():
		return 0
	case strings.EqualFold(address.Hostname(), "biglake.googleapis.com"):
		return 1e6
	}
	return map[string]int64{"glue": 20e6, "s3tables": 50e6}[awsService(address.Host)]
}
