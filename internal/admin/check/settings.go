package check

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/admin/compare"
	"github.com/icefence/icefence/internal/admin/preview"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/status"
)

const (
	// The sample is the newest sampleRecords of each of the first sampleTopics, as far as sampleTimeout allows.
	sampleRecords, sampleTopics = 500, 20
	sampleTimeout               = 20 * time.Second
	compareTimeout              = time.Minute
)

// settings compares the pipelines with their tables and, if this role reads topics, with a sample. It only warns,
// since the sample may never be read by the group.
func (c *checker) settings(ctx context.Context, flags string) (lines []Line) {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	s, client := subject{"settings", c.Config.Group}, admin.Client{Config: c.Config, Kafka: c.Client, Log: c.Log}
	topics, err := client.SelectedTopics(ctx)
	if err != nil {
		return []Line{s.line(Warn, "cannot compare them with the tables: %v", err)}
	}
	in := compare.Input{Settings: &c.Config.Deployment, Catalog: c.Catalog, Topics: topics, Flags: flags}
	if c.works() && len(topics) > 0 && compare.SamplesHelp(in.Settings) {
		reading, stop := context.WithTimeout(ctx, sampleTimeout)
		defer stop()
		sample := preview.Sample{Records: sampleRecords}
		if in.Records, err = sample.FromTopics(reading, client, topics[:min(len(topics), sampleTopics)]); err != nil {
			lines = append(lines, s.line(Warn, "cannot read a sample, so only the tables are compared: %v", err))
		}
	}
	if len(in.Records) > 0 {
		var existing dest.Tables
		if c.Catalog != nil {
			existing = c.Catalog.Tables()
		}
		result, err := preview.Run(ctx, c.Config, existing, in.Records)
		in.Foreseen = result.Foreseen()
		if errors.Is(err, pipeline.ErrStop) {
			lines = append(lines, s.line(Warn, "the sampled records would stop their topic: %s", status.Public(err)))
		}
	}
	warnings, err := compare.Run(ctx, in)
	if err != nil {
		return append(lines, s.line(Warn, "cannot compare them with the tables and records: %v", err))
	}
	for _, warning := range warnings {
		line := subject{s.kind, cmp.Or(warning.Table, warning.Pipeline)}.line(Warn, "%s", warning.Message)
		line.Command = warning.Command
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return []Line{s.line(OK, "they agree with what exists; sampled records: %d", len(in.Records))}
	}
	return lines
}
