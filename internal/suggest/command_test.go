package suggest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/icefence/icefence/control"
)

func TestAShellReadsARetypeCommandAsItWasMeant(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash")
	}
	columns := []string{
		"price", "", "unit price", "it's", `a\b "c"`, "$HOME", "größe", "a\n1", "\u202e'", "\xff", "~", "*",
	}
	script, want := `icefence() { printf '%s\0' "$@"; }`, []string{}
	for _, column := range columns {
		command := Retype("web.clicks", control.TypeChange{Column: column, To: "map<string, decimal(38,0)>"})
		if strings.ContainsFunc(command, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q cannot be printed", command)
		}
		script += "\n" + command
		want = append(want, "retype", "--table", "web.clicks", "--column", column, "--to", "map<string, decimal(38,0)>")
	}
	out, err := exec.CommandContext(t.Context(), "bash", "-c", script).Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, want) {
		t.Fatalf("bash read %q: %v", got, err)
	}
}
