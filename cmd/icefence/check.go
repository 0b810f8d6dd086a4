package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/admin/check"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
)

var rolesByName = map[string]service.Roles{
	"": service.Coordinator | service.Worker, "coordinator": service.Coordinator, "worker": service.Worker,
}

func newCheckCommand(a *app) *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Try every connection, permission and table",
		Long: `Try every connection, permission and table, and print a line each, with the remedy if it fails.
It warns of settings that the tables overrule, and of paths that match nothing in the topics' newest records.

It is safe beside running coordinators and workers: it fences none, joins no group and commits nothing.
Beside each table's data it writes one small file, and in an archive's staging folder three, which it deletes.
It exits with 1 if a check fails.`,
		Example: `  icefence check --config icefence.yaml

  # With a worker's own credentials
  icefence check --config icefence.yaml --role worker`,
		Annotations: featuredSettings("brokers", "group", "topic", "table", "dir", "catalog", "warehouse", "archive",
			"kafka-tls", "kafka-auth-type"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			roles, needs := rolesByName[role], needsService&^config.NeedHTTP
			if roles == 0 {
				return usageErrorf("--role %q is no role; give coordinator or worker, or leave it out for both", role)
			}
			if roles&service.Coordinator != 0 {
				needs |= config.NeedRaft
			}
			cfg, err := a.load(needs, nil)
			if err != nil {
				return err
			}
			lines := check.Run(cmd.Context(), cfg, roles, a.groupFlags(cfg), a.log)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			return a.printChecks(lines)
		},
	}
	cmd.Flags().StringVar(&role, "role", "", "check only what one `ROLE` needs: coordinator or worker")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("role",
		cobra.FixedCompletions([]string{"coordinator", "worker"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

type checksJSON struct {
	OK     bool         `json:"ok"`
	Checks []check.Line `json:"checks"`
}

func (a *app) printChecks(lines []check.Line) error {
	failures := check.Failures(lines)
	var rows [][]string
	for i, line := range lines {
		lines[i].Message = render.Clip(line.Message, maxErrorWidth)
		message := lines[i].Message
		if line.Command != "" {
			message += ": " + line.Command
		}
		rows = append(rows, []string{string(line.Result), line.Kind + " " + line.Name, message})
	}
	if a.json {
		a.stdout.JSON(checksJSON{OK: failures == 0, Checks: lines})
	} else {
		a.stdout.Table(rows, "RESULT", "CHECK", "MESSAGE")
	}
	if failures > 0 {
		return fmt.Errorf("%d of %s failed", failures, counted(len(lines), "check"))
	}
	return nil
}
