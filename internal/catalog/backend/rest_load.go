package backend

import (
	"context"
	"encoding/json"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/store"
)

func (d restDriver) load(ctx context.Context, id table.Identifier, wanted extent) (Table, error) {
	loaded, grants, err := d.fetch(withRefsOnly(ctx, !wanted.all), id, wanted)
	if err == nil && wanted.also != 0 && loaded.Metadata.SnapshotByID(wanted.also) == nil {
		loaded, grants, err = d.fetch(ctx, id, wanted)
	}
	if err != nil {
		return Table{}, err
	}
	// Credentials are renewed by a load, since not every catalog has the endpoint for renewing them.
	loaded.Stores = d.storesFor(store.NewLease(grants, func(ctx context.Context) ([]store.Grant, error) {
		_, grants, err := d.fetch(withRefsOnly(ctx, true), id, extent{})
		return grants, d.redact(err)
	}))
	return loaded, nil
}

// fetch loads a table and its storage credentials. It reads the credentials from the raw answer, since iceberg-go does
// not expose them. It ignores the table's properties, since whoever can write them could redirect the requests.
func (d restDriver) fetch(ctx context.Context, id table.Identifier, wanted extent) (Table, []store.Grant, error) {
	var known Table
	ctx, last := watch(withTrim(ctx, func(body []byte) []byte {
		shape := trimAnswer(body, withoutHistory)
		known = d.cached(shape)
		switch {
		case known.Metadata != nil:
			return shape
		case wanted.all:
			return body
		}
		return trimAnswer(body, wanted.trim)
	}))
	loaded, err := d.client.LoadTable(ctx, id)
	if err != nil {
		return Table{}, nil, last.explain(err)
	}
	var reply struct {
		Config      map[string]string
		Credentials []rest.StorageCredential `json:"storage-credentials"`
	}
	if err := json.Unmarshal(last.body, &reply); err != nil {
		return Table{}, nil, err
	}
	grants := []store.Grant{{Properties: d.shared}, {Properties: reply.Config}}
	for _, credential := range reply.Credentials {
		grants = append(grants, store.Grant{Prefix: credential.Prefix, Properties: credential.Config})
	}
	if known.Metadata == nil {
		known, err = answeredTable(loaded.Metadata(), last.body, loaded.MetadataLocation())
	}
	return known, grants, err
}

// answeredTable builds a Table from metadata and the answer that it was parsed from.
// The history needs no verbatim copy, since the catalog keeps it.
func answeredTable(meta table.Metadata, answer []byte, location string) (Table, error) {
	var shape []byte
	var size int
	_, err := editMembers(answer, func(name string, value []byte) (_ []byte, err error) {
		if name == "metadata" {
			size = len(value)
			shape, err = withoutHistory(value)
		}
		return nil, err
	})
	if err != nil {
		return Table{}, err
	}
	answered, err := tableOf(meta, shape, location)
	answered.Bytes = int64(size)
	return answered, err
}

// trimAnswer trims the metadata in an answer. It leaves a malformed answer for iceberg-go to complain of.
func trimAnswer(body []byte, trim func(metadata []byte) ([]byte, error)) []byte {
	trimmed, err := editMembers(body, func(name string, value []byte) ([]byte, error) {
		if name == "metadata" {
			return trim(value)
		}
		return value, nil
	})
	if err != nil {
		return body
	}
	return trimmed
}

// cached returns the version of the metadata that a load's answer has, or the zero Table if it is not cached.
func (d restDriver) cached(answer []byte) Table {
	var reply struct {
		Location string `json:"metadata-location"`
		Metadata struct {
			UUID      string `json:"table-uuid"`
			UpdatedMs int64  `json:"last-updated-ms"`
			Sequence  int64  `json:"last-sequence-number"`
		}
	}
	if json.Unmarshal(answer, &reply) != nil {
		return Table{}
	}
	// A catalog that keeps metadata in its database may give one location to many versions.
	known := d.recent.at(reply.Location)
	if meta := known.Metadata; meta == nil || meta.TableUUID().String() != reply.Metadata.UUID ||
		meta.LastUpdatedMillis() != reply.Metadata.UpdatedMs || meta.LastSequenceNumber() != reply.Metadata.Sequence {
		return Table{}
	}
	return known
}
