package main

import (
	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/service"
)

func newWorkerCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Run the role that turns records into Parquet files",
		Long: `Run the role that turns records into Parquet files. Its files land once a coordinator commits them.

Workers share a group's partitions, so start more for more throughput.
SIGTERM or Ctrl-C reports what is held, waits for its commit and exits with 0.`,
		Example: `  icefence worker --config icefence.yaml --memory 2GiB`,
		Annotations: featuredSettings("brokers", "group", "topic", "table", "dir", "catalog", "warehouse",
			"key", "mirror", "partition-by", "memory", "http"),
		RunE: a.withSettings(needsService, a.serve(service.Worker)),
	}
}
