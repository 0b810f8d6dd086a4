package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/verify"
)

type hiddenJSON struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	Files  int    `json:"files"`
	Repair string `json:"repair,omitempty"`
}

// hiddenValues lists the columns of the verified tables whose values some files hold under a replaced field id.
func hiddenValues(
	ctx context.Context, lake *catalog.Catalog, accounts []*verify.Account,
) (all []hiddenJSON, failure error) {
	seen := map[string]bool{}
	for _, account := range accounts {
		if account.SnapshotID == 0 || seen[account.Table] {
			continue
		}
		seen[account.Table] = true
		found, err := lake.HiddenValues(ctx, account.Table)
		failure = errors.Join(failure, err)
		for _, hidden := range found {
			entry := hiddenJSON{Table: account.Table, Column: hidden.Column, Files: hidden.Files}
			if hidden.Mend.Column != "" {
				entry.Repair = suggest.Retype(account.Table, hidden.Mend)
			}
			all = append(all, entry)
		}
	}
	return all, failure
}

func (h hiddenJSON) failure() error {
	return fmt.Errorf("column %s of table %s reads as NULL in %s from before its retype",
		h.Column, h.Table, counted(h.Files, "data file"))
}

func printHidden(out *render.Printer, hidden hiddenJSON) {
	out.Blank()
	out.Linef("FAILED: %v.", hidden.failure())
	if hidden.Repair != "" {
		out.Linef("The values are still in those files. To repair, run this with the same connection settings:")
		out.Linef("  %s", hidden.Repair)
	}
}
