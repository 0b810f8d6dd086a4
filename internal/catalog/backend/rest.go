package backend

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/store"
)

type restDriver struct {
	client    *rest.Catalog
	transport *transport
	// shared holds the storage properties for all tables, from the settings and from the catalog.
	shared       map[string]string
	baseLocation string
	storesFor    func(*store.Lease) fileio.Stores
	redact       func(error) error
	recent       *recent
}

func openREST(
	ctx context.Context, settings dest.CatalogSettings, warehouse string, storesFor func(*store.Lease) fileio.Stores,
	redact func(error) error,
) (driver, error) {
	address, err := url.Parse(settings.URL)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("catalog.url is not an http or https address; " +
			"write it like https://host:8181/api/catalog")
	}
	properties := iceberg.Properties{}
	maps.Copy(properties, settings.Properties)
	// Detecting a rollback needs the whole history.
	properties["snapshot-loading-mode"] = string(rest.SnapshotModeAll)
	if address.User != nil {
		properties["header.Authorization"] = basicAuth(address.User)
		address.User = nil
	}
	if err := adoptAuth(&settings.Auth, properties, address); err != nil {
		return nil, err
	}
	d := restDriver{
		baseLocation: strings.TrimRight(settings.Location, "/"), storesFor: storesFor,
		redact: redact, recent: &recent{},
	}
	service := cmp.Or(properties["rest.signing-name"], awsService(address.Host))
	if d.transport, err = newTransport(ctx, settings, service); err != nil {
		return nil, err
	}

	ctx, last := watch(ctx)
	d.client, err = rest.NewCatalog(ctx, catalogName, address.String(), rest.WithCustomTransport(d.transport),
		rest.WithAdditionalProps(properties), rest.WithWarehouseLocation(cmp.Or(warehouse, properties["warehouse"])))
	if err != nil {
		return nil, last.ofFirstRequest(fmt.Errorf("no REST catalog accepts us at %s (check --catalog, "+
			"--warehouse and the credentials): %w", address, last.explain(err)))
	}
	var reply struct{ Defaults, Overrides map[string]string }
	if err := json.Unmarshal(last.body, &reply); err != nil {
		return nil, err
	}
	d.shared = map[string]string{}
	for _, layer := range []map[string]string{reply.Defaults, settings.Properties, reply.Overrides} {
		maps.Copy(d.shared, layer)
	}
	return d, nil
}

// adoptAuth moves credentials that are given as Iceberg properties into settings, unless settings has its own.
func adoptAuth(settings *auth.Credentials, properties iceberg.Properties, address *url.URL) error {
	switch {
	case settings.Type != "":
	case properties["token"] != "":
		*settings = auth.Credentials{Type: auth.TypeToken, Token: auth.FixedSecret(properties["token"])}
	case properties["credential"] != "":
		id, secret, found := strings.Cut(properties["credential"], ":")
		if !found {
			id, secret = "", id
		}
		*settings = auth.Credentials{Type: auth.TypeOAuth, ClientID: id, ClientSecret: auth.FixedSecret(secret)}
	case properties.GetBool("rest.sigv4-enabled", false):
		*settings = auth.Credentials{Type: auth.TypeAWS}
	}
	settings.Region = cmp.Or(settings.Region, properties["rest.signing-region"])
	settings.Scope = cmp.Or(settings.Scope, properties["scope"])
	settings.TokenURL = cmp.Or(settings.TokenURL, properties["oauth2-server-uri"])
	if settings.TokenURL == "" {
		settings.TokenURL = address.JoinPath("v1/oauth/tokens").String()
		settings.Scope = cmp.Or(settings.Scope, "catalog")
	}
	// A header may select a realm, but it may also be a secret, so it goes only to a token URL on the catalog's host.
	if strings.HasPrefix(settings.TokenURL, address.Scheme+"://"+address.Host+"/") {
		settings.TokenHeaders = map[string]string{}
		for property, value := range properties {
			if name, ok := strings.CutPrefix(property, "header."); ok {
				settings.TokenHeaders[name] = value
			}
		}
	}
	for _, name := range []string{"token", "credential", "rest.sigv4-enabled", "oauth2-server-uri"} {
		delete(properties, name)
	}
	if _, err := url.Parse(settings.TokenURL); err != nil {
		return errors.New("the property oauth2-server-uri is not a URL")
	}
	return nil
}

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

func (d restDriver) create(ctx context.Context, id table.Identifier, definition dest.Definition) error {
	ctx, last := watch(ctx)
	options := []icecatalog.CreateTableOpt{
		icecatalog.WithPartitionSpec(&definition.Spec), icecatalog.WithProperties(definition.Properties),
	}
	if namespace, name := splitName(id); d.baseLocation != "" {
		options = append(options, icecatalog.WithLocation(d.baseLocation+"/"+namespace+"/"+name))
	}
	create := func() error {
		_, err := d.client.CreateTable(ctx, id, definition.Schema, options...)
		err = last.explain(err)
		if last.isRefusal() {
			return fmt.Errorf("%w (if it wants a location, set catalog.location; if it forbids a property, "+
				"set catalog.omit-properties)", err)
		}
		return err
	}
	// Try to create the table before its namespace, since a role may have the right to make tables but not namespaces.
	if err := create(); !errors.Is(err, icecatalog.ErrNoSuchNamespace) {
		return err
	}
	var namespaceErr error
	for depth := 1; depth < len(id); depth++ {
		namespaceErr = last.explain(d.client.CreateNamespace(ctx, id[:depth], iceberg.Properties{}))
	}
	err := create()
	if errors.Is(err, icecatalog.ErrNoSuchNamespace) && namespaceErr != nil {
		return fmt.Errorf("create its namespace: %w", namespaceErr)
	}
	return err
}

// commit bypasses iceberg-go's transaction, whose retries would move the requirements to a newer head.
func (d restDriver) commit(
	ctx context.Context, id table.Identifier, base Table, requirements []table.Requirement, updates []table.Update,
) (Table, error) {
	var carried []table.Requirement
	for _, requirement := range requirements {
		check, isLocal := requirement.(Check)
		if !isLocal {
			carried = append(carried, requirement)
			continue
		}
		current, _, err := d.fetch(ctx, id, wholeHistory)
		if err == nil {
			err = check(current.Metadata)
		}
		if err != nil {
			return Table{}, err
		}
	}
	updates = slices.Clone(updates)
	for i, update := range updates {
		if update.Action() == table.UpdateAddSchema {
			updates[i] = schemaUpdate{update, base}
		}
	}
	if base.Location == "" {
		ctx = withTrim(ctx, func(body []byte) []byte { return trimAnswer(body, extent{}.trim) })
	}
	ctx, last := watch(ctx)
	meta, location, err := d.client.CommitTable(ctx, id, carried, updates)
	if err != nil {
		return Table{}, last.explain(err)
	}
	next, err := answeredTable(meta, last.body, location)
	if err != nil {
		return Table{}, err
	}
	d.recent.remember(base, next)
	next.Stores = base.Stores
	return next, nil
}

func (d restDriver) list(ctx context.Context, namespace table.Identifier) (ids []table.Identifier, err error) {
	ctx, last := watch(ctx)
	defer func() { err = last.explain(err) }()
	namespaces := []table.Identifier{namespace}
	if len(namespace) == 0 {
		if namespaces, err = d.client.ListNamespaces(ctx, nil); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(namespaces); i++ {
		parent := namespaces[i]
		for id, err := range d.client.ListTables(ctx, parent) {
			if errors.Is(err, icecatalog.ErrNoSuchNamespace) {
				break
			}
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
		children, err := d.client.ListNamespaces(ctx, parent)
		// Catalogs without nested namespaces refuse to list a namespace's children, or answer with the top level again.
		if err != nil && !last.isRefusal() && !errors.Is(err, icecatalog.ErrNoSuchNamespace) {
			return nil, err
		}
		for _, child := range children {
			if len(child) > len(parent) {
				namespaces = append(namespaces, child)
			}
		}
	}
	return ids, nil
}

func (d restDriver) close() error {
	defer d.transport.close()
	return d.client.Close()
}
