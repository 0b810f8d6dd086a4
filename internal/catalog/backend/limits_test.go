package backend

import (
	"testing"

	"github.com/icefence/icefence/internal/dest"
)

func TestACatalogsLimitOnMetadataIsKnownByItsAddress(t *testing.T) {
	for address, want := range map[string]int64{
		"https://biglake.googleapis.com/iceberg/v1/restcatalog": 1e6,
		"https://BigLake.googleapis.com:443/iceberg":            1e6,
		"https://glue.eu-west-1.amazonaws.com/iceberg":          20e6,
		"https://s3tables.us-east-1.amazonaws.com/iceberg":      50e6,
		"https://example.com/biglake.googleapis.com":            0,
		"http://localhost:8181":                                 0,
	} {
		c := Catalog{driver: restDriver{}, settings: dest.CatalogSettings{URL: address}}
		if got := c.MetadataLimit(); got != want {
			t.Errorf("%s has the limit %d, want %d", address, got, want)
		}
	}
}
