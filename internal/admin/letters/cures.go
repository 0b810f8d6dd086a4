package letters

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/typename"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

const adviceBegins = "would take it "

// adviceOfType matches the end of a message that names a type which takes the value, and perhaps its unit. The type is
// in a retype or in a hint. Dead-letter tables keep the messages of every release.
var adviceOfType = regexp.MustCompile(adviceBegins + `(?:` +
	`after .icefence retype .* --to '?([\w(),]+)'?(?: --unit \w+)?.|` +
	`with columns\.types: \{.+?: "?([\w(),]+)"?\})(?: and columns\.units: \{.+: (\w+)\})?$`)

// advised returns the change of type that the example's message advises, if it does.
func (c *Cause) advised() (control.TypeChange, bool) {
	found := adviceOfType.FindStringSubmatch(c.Example.Message)
	if found == nil || c.Column == "" {
		return control.TypeChange{}, false
	}
	return control.TypeChange{Column: c.Column, To: found[1] + found[2], Unit: found[3], Source: control.Stated}, true
}

// AddRetypes sets [Cause.Retype] wherever a redrive alone would not help, and a retype is possible. flags follows each
// command.
func (g *Group) AddRetypes(ctx context.Context, lake *catalog.Catalog, cfg *spec.Deployment, flags string) error {
	var table retype.Table
	var base *schema.Base
	for _, cause := range g.Causes {
		change, advised := cause.advised()
		if !advised || g.Table == "" {
			continue
		}
		if base == nil {
			var err error
			switch table, base, err = g.describeTable(ctx, lake, cfg); {
			case errors.Is(err, catalog.ErrNoTable):
				return nil
			case err != nil:
				return err
			}
		}
		if isNeeded(table, base, change) && table.Obstacle(change) == "" {
			cause.Retype = strings.TrimSpace(suggest.Retype(g.Table, change) + " " + flags)
		}
	}
	return nil
}

func (g *Group) describeTable(
	ctx context.Context, lake *catalog.Catalog, cfg *spec.Deployment,
) (retype.Table, *schema.Base, error) {
	described, err := lake.Tables().Describe(ctx, g.Table)
	if err != nil {
		return retype.Table{}, nil, err
	}
	base, err := dryrun.BaseOf(g.Settings(cfg), &described)
	if err != nil {
		return retype.Table{}, nil, err
	}
	table, err := lake.RetypeTable(ctx, g.Table)
	return table, base, err
}

// isNeeded is false if the column has been changed since, or would now rescue the value.
func isNeeded(table retype.Table, base *schema.Base, change control.TypeChange) bool {
	field, found := table.Schema.FindFieldByName(change.Column)
	node := base.Layout.Node(field.ID)
	if !found || node == nil {
		return false
	}
	to, _ := typename.Parse(change.To)
	rescues := base.Rescues && base.Source(node) == control.Guessed && base.MayRescue(node)
	return to != nil && !to.Equals(node.Type) && !rescues
}
