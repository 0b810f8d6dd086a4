// Package config turns flags, ICEFENCE_* variables and a YAML file into one checked [Config].
package config

import (
	"time"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/store"
)

// Config describes one group. Defaults are filled in.
type Config struct {
	spec.Deployment
	Brokers  []string
	Interval time.Duration
	Round    Round
	Kafka    kafka.Settings
	Catalog  dest.CatalogSettings
	Storage  store.Settings
	// Warehouse is a REST catalog's warehouse name. For the other catalogs it is where new tables go.
	Warehouse string
	// Dir is the embedded catalog's folder as an absolute path, or empty when Catalog is set.
	Dir string
	// IndexDir is the folder of the keyed tables' indexes as an absolute path, or empty for the default.
	IndexDir string
	Raft     Raft
	HTTP     HTTP
	Log      Log
	// StandIn is not a user setting. A command sets it to run a coordinator of its own while none leads. Pipelines then
	// only says what the command concerns, and the group keeps the routing of its last real coordinator. A
	// command's worker has it set too, and then reads no topic.
	StandIn bool
}

// KafkaOptions returns the options for a Kafka client. All the clients of one Config share a monitor and a token.
func (c *Config) KafkaOptions() *kafka.Options {
	options := &kafka.Options{
		Settings: c.Kafka, Brokers: c.Brokers, Group: c.Group, ControlTopic: c.ControlTopic, Memory: c.Memory, Owner: c,
	}
	for _, p := range c.Pipelines {
		options.RecordSize = max(options.RecordSize, p.Limits.RecordSize)
	}
	return options
}

// Round bounds one commit cycle.
type Round struct {
	// Size starts a round early when this many bytes wait.
	Size int64
	// Timeout is how long a round waits for silent workers.
	Timeout time.Duration
}

// Raft joins coordinator replicas. With no Listen there is one coordinator.
type Raft struct {
	Listen string
	Peers  []string
	Dir    string
	Auth   auth.Credentials
}

// Log sets how much is logged.
type Log struct {
	Level string
}
