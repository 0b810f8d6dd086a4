package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// Connector is the Kafka Connect sink that a pipeline takes the place of.
type Connector struct {
	// Group is its consumer group, [NoConnector], or empty if the settings do not say.
	Group string
	// ControlTopic is the control topic of an Iceberg sink. In a [Pipeline] it is empty for the sink's default.
	ControlTopic string
}

// NoConnector as [Connector.Group] says that any connector which writes the table loads other records.
const NoConnector = "none"

// Named reports whether the pipeline replaces a connector.
func (c Connector) Named() bool { return c.Group != "" && c.Group != NoConnector }

func (c Connector) complete() Connector {
	c.ControlTopic = cmp.Or(c.ControlTopic, "control-iceberg")
	return c
}

// ConnectorOf returns the connector that a topic's pipelines replace, if any. It is an error if the pipelines name
// different connectors.
func (d *Deployment) ConnectorOf(topic string) (Connector, error) {
	pipelines := d.PipelinesOf(topic)
	for _, p := range pipelines {
		first := pipelines[0]
		if (p.Connector.Named() || first.Connector.Named()) && p.Connector.complete() != first.Connector.complete() {
			return Connector{}, fmt.Errorf("pipelines %s and %s share one read of topic %s, "+
				"but differ in `connector`; give each connector a group of its own",
				first.Name, p.Name, topic)
		}
	}
	if len(pipelines) == 0 {
		return Connector{}, nil
	}
	return pipelines[0].Connector.complete(), nil
}

// ConnectorsWriting returns the connectors that the pipelines of a table replace, or [NoConnector] where they say so.
func (d *Deployment) ConnectorsWriting(table string) (connectors []Connector) {
	table = d.MainTable(table)
	for _, p := range d.Pipelines {
		if p.Connector.Group != "" && (p.Table == table || p.IsTemplate() && p.TablePattern().MatchString(table)) {
			connectors = append(connectors, p.Connector.complete())
		}
	}
	return connectors
}

// HasConnector reports whether any pipeline replaces a connector.
func (d *Deployment) HasConnector() bool {
	return slices.ContainsFunc(d.Pipelines, func(p Pipeline) bool { return p.Connector.Named() })
}
