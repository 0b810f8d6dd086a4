// Package manualtest runs the code blocks of the manual's pages. docs/internals/testing.md#the-manual explains their
// marks.
package manualtest

import (
	"regexp"
	"strings"
)

var fencedBlock = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// Block is a fenced block of a page.
type Block struct {
	Language, Text string
	// Marks holds the words after the language. "file=a.yaml" is the mark "file" with the value "a.yaml".
	Marks map[string]string
}

func (b Block) Has(mark string) bool {
	_, found := b.Marks[mark]
	return found
}

// Blocks returns a page's blocks in order.
func Blocks(page string) (blocks []Block) {
	for _, match := range fencedBlock.FindAllStringSubmatch(page, -1) {
		language, words, _ := strings.Cut(match[1], " ")
		block := Block{Language: language, Text: match[2], Marks: map[string]string{}}
		for word := range strings.FieldsSeq(words) {
			mark, value, _ := strings.Cut(word, "=")
			block.Marks[mark] = value
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// Prose returns a page without its blocks.
func Prose(page string) string { return fencedBlock.ReplaceAllString(page, "") }
