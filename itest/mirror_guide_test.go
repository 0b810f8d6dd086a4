//go:build itest

package itest

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/manualtest"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// followMirrorGuide runs the guide's blocks as they are, but for the servers' addresses.
func (d debezium) followMirrorGuide(t *testing.T) {
	db := d.newSource(t, "shop")
	reader := manualtest.NewReader(t, map[string]string{
		"localhost:9092": stack.Kafka.Addr,
		"localhost:8083": d.connect.Addr,
		"localhost:8181": strings.TrimPrefix(stack.Catalog.URL, "http://"),
	})
	bin := t.TempDir()
	db.check(os.Symlink(stack.Binary, filepath.Join(bin, "icefence")))
	reader.Path = bin + string(os.PathListSeparator) + reader.Path

	follow := func(block manualtest.Block) error {
		switch {
		case block.Has("postgres"):
			db.exec(block.Text)
		case block.Has("spark"):
			answer := stack.Spark(t).Try(t, block.Text, func(func() bool) {})
			if answer.Error != "" {
				return fmt.Errorf("%s: %.2000s", block.Text, answer.Error)
			}
			reader.Output = strings.Join(answer.Rows, "\n") + "\n"
		case block.Marks["file"] == "connector.json":
			reader.Follow(d.pointAtTheServer(t, block))
		default:
			reader.Follow(block)
		}
		return nil
	}
	shows := func(block manualtest.Block, shown string) error {
		if err := follow(block); err != nil {
			return err
		}
		if block.Has("spark") && strings.Count(reader.Output, "\n") != strings.Count(shown, "\n") {
			return fmt.Errorf("the rows are\n%s", reader.Output)
		}
		return reader.Shows(shown)
	}
	blocks, events := guideBlocks(t, mirrorGuide), stack.WatchControl(t, "shop-mirror")
	for i, block := range blocks {
		switch {
		case block.Has("output"):
		case i+1 < len(blocks) && blocks[i+1].Has("output"):
			// Changes take a moment to arrive, so a reader too would ask again.
			wait.Within(t, 2*wait.Timeout, block.Text, func() error {
				err := shows(block, blocks[i+1].Text)
				if err != nil {
					rig.AwaitCount[*control.Heartbeat](events, 1, "the coordinator")
				}
				return err
			})
		default:
			db.check(follow(block))
		}
	}
}

// pointAtTheServer replaces the database's host and port, which a connector has as two settings.
func (d debezium) pointAtTheServer(t *testing.T, block manualtest.Block) manualtest.Block {
	config := connectorIn(t, block)
	config["database.hostname"], config["database.port"], _ = net.SplitHostPort(d.postgres.Addr)
	text, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	block.Text = string(text)
	return block
}

// connectorIn reads the connector's settings from the block that has them.
func connectorIn(t *testing.T, blocks ...manualtest.Block) (config map[string]string) {
	at := slices.IndexFunc(blocks, func(b manualtest.Block) bool { return b.Marks["file"] == "connector.json" })
	if err := json.Unmarshal([]byte(blocks[at].Text), &config); err != nil {
		t.Fatal(err)
	}
	return config
}
