package column

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
)

// appendRow appends the same row for the same number.
func appendRow(rows *Buffer, number int32) {
	random := rand.New(rand.NewPCG(uint64(number), 0))
	var fill func(node *Node, rep int16)
	fill = func(node *Node, rep int16) {
		switch length := random.IntN(3); {
		case !node.Required && random.IntN(3) == 0:
			rows.AppendNull(node, rep)
		case node.Kind != List:
			rows.AppendInt(node, rep, random.Int64N(1000))
		case length == 0:
			rows.AppendEmpty(node, rep)
		default:
			for range length {
				fill(node.Children[0], rep)
				rep = node.Rep + 1
			}
		}
	}
	for _, node := range rows.Layout.Root.Children {
		fill(node, 0)
	}
}

func TestCopiedRowsEqualRowsAppendedInThatOrder(t *testing.T) {
	var fields []iceberg.NestedField
	for i := range 12 {
		typ := []iceberg.Type{iceberg.Int64Type{}, iceberg.StringType{}}[i%2]
		for depth := range i / 4 {
			typ = &iceberg.ListType{ElementID: 100*(depth+1) + i, Element: typ, ElementRequired: i%4 < 2}
		}
		fields = append(fields, iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("f", i), Type: typ, Required: i%4 < 2})
	}
	layout, err := NewLayout(iceberg.NewSchema(0, fields...))
	if err != nil {
		t.Fatal(err)
	}
	var cursor Cursor
	stage, packedRows := NewBuffer(layout), 0
	for seed := range 200 {
		random, first := rand.New(rand.NewPCG(uint64(seed), 1)), int32(100*seed)
		got, want, order := NewBuffer(layout), NewBuffer(layout), make([]int32, 1+seed%40)
		stage.Reset()
		for i := range order {
			appendRow(stage, -first-int32(i))
			stage.Rollback()
			order[i] = int32(i)
			appendRow(stage, first+order[i])
			stage.Commit()
		}
		if seed%3 == 0 {
			cursor.Start(stage, nil)
		} else {
			random.Shuffle(len(order), func(a, b int) { order[a], order[b] = order[b], order[a] })
			cursor.Start(stage, order)
		}
		for _, row := range order {
			appendRow(want, first+row)
			want.Commit()
		}
		var images []byte
		for got.Rows() < len(order) {
			had := got.Rows()
			rows := 1 + random.IntN(len(order)-had)
			if seed%2 == 0 {
				if packed := cursor.NextPacked(rows); packed != nil {
					images, packedRows = append(images, packed...), packedRows+rows
					if err := got.AddImage(layout.AppendMerged(nil, packed)); err != nil {
						t.Fatal(err)
					}
					continue
				}
			}
			cursor.Copy(got, rows)
			piece := cursor.head
			size, before := piece.ImageSize(), len(images)
			images = piece.AppendImage(images)
			if len(images)-before > size {
				t.Fatalf("seed %d: an image of at most %d bytes has %d", seed, size, len(images)-before)
			}
		}
		added, merged := NewBuffer(layout), layout.AppendMerged([]byte("odd"), images)[3:]
		if err := added.AddImage(merged); err != nil {
			t.Fatal(err)
		}
		// Damage may go unnoticed, but must not lead outside the image.
		merged[random.IntN(len(merged))] ^= 1 << random.IntN(8)
		_ = NewBuffer(layout).AddImage(merged)
		if NewBuffer(layout).AddImage(merged[:len(merged)-8]) == nil {
			t.Fatalf("seed %d: an image that was cut short was taken", seed)
		}
		for _, got := range []*Buffer{got, added, layout.View(images), layout.View(layout.AppendMerged(nil, images))} {
			for _, node := range layout.Leaves {
				if got, want := fmt.Sprint(*got.Leaf(node)), fmt.Sprint(*want.Leaf(node)); got != want {
					t.Fatalf("seed %d: %s holds %s, want %s", seed, node.Path, got, want)
				}
			}
		}
	}
	if packedRows < 100 {
		t.Errorf("only %d rows were packed", packedRows)
	}
}

func TestTakingRowsLeavesTheRestAsTheyWere(t *testing.T) {
	node := &Node{Def: 1}
	leaf := Leaf{Nums: []int64{1, 2, 3}}
	leaf.AppendLevels([]int16{1, 0, 1, 1}, nil)
	if head := leaf.Take(node, 2); fmt.Sprint(head.Defs, head.Nums, leaf.Defs, leaf.Nums) != "[1 0] [1] [1 1] [2 3]" {
		t.Fatalf("took %v and left %v", head, leaf)
	}
}
