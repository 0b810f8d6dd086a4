package main

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/manualtest"
	"github.com/icefence/icefence/internal/render"
)

// repository is the root of the source tree, seen from this package.
const repository = "../.."

// repositoryFiles returns the text of each file with one of the extensions, by its path from the repository's root.
func repositoryFiles(t *testing.T, extensions ...string) map[string]string {
	t.Helper()
	root, files := os.DirFS(repository), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{".git", "bin", "dist"}, name) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains(extensions, path.Ext(name)):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		files[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

var (
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchor returns the fragment that GitHub gives a heading.
func anchor(title string) string {
	return strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func hasAnchor(page, fragment string) bool {
	headings := heading.FindAllStringSubmatch(manualtest.Prose(page), -1)
	return slices.ContainsFunc(headings, func(match []string) bool { return anchor(match[1]) == fragment })
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages, linked := repositoryFiles(t, ".md"), map[string]bool{}
	resolve := func(from, target, fragment string) {
		if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
			t.Errorf("%s refers to %s, which does not exist", from, target)
		} else if fragment != "" && !hasAnchor(pages[target], fragment) {
			t.Errorf("%s refers to %s#%s, which has no such heading", from, target, fragment)
		}
		if from == "docs/README.md" {
			linked[target] = true
		}
	}
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(manualtest.Prose(page), -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			resolve(name, target, match[2])
		}
	}
	// The character before the path keeps other projects' URLs out.
	mention := regexp.MustCompile(`[^\w/](docs/[\w/-]+\.(?:md|svg|png))(?:#([\w-]+))?`)
	sources := repositoryFiles(t, ".go", ".txtar", ".py", ".sh", ".yaml", ".yml", ".json", ".html", ".js", "")
	for name, text := range sources {
		for _, match := range mention.FindAllStringSubmatch(text, -1) {
			resolve(name, match[1], match[2])
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && name != "docs/README.md" && !linked[name] {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}

// TestManualSettingsLoad covers the examples that need a real cloud or registry too: loading connects to nothing.
func TestManualSettingsLoad(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef"
	variable, secretFile := regexp.MustCompile(`\$\{(\w+)\}`), regexp.MustCompile(`\$\{file:[^}]+\}`)
	for name, page := range repositoryFiles(t, ".md") {
		for _, block := range manualtest.Blocks(page) {
			if block.Language != "yaml" {
				continue
			}
			environ := []string{"POD_NAME=coordinator-0"}
			for _, match := range variable.FindAllStringSubmatch(block.Text, -1) {
				if match[1] != "POD_NAME" {
					environ = append(environ, match[1]+"="+secret)
				}
			}
			file := filepath.Join(t.TempDir(), "icefence.yaml")
			if err := os.WriteFile(file, []byte(secretFile.ReplaceAllString(block.Text, secret)), 0o600); err != nil {
				t.Fatal(err)
			}
			sources := config.Sources{File: file, Environ: environ}
			if !block.Has("file") {
				// The commands that use a file may complete its raft settings with flags.
				sources.Needs = config.NeedRaft
			}
			if _, warnings, err := config.Load(sources); err != nil || len(warnings) > 0 {
				t.Errorf("%s: %v %v in:\n%s", name, err, warnings, block.Text)
			}
		}
	}
}

// TestManualCommandsExist covers the commands that no guide can run, such as those in tables or for a connector.
func TestManualCommandsExist(t *testing.T) {
	t.Parallel()
	root := newRoot(&app{stderr: render.NewScreen(os.Stderr)})
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	commandLine := regexp.MustCompile("(?m)(?:^|`|\\| )(?:icefence ([a-z][^`|#\n]*)|(offsets [a-z]+ --[^`|#\n]*))")
	flagName := regexp.MustCompile(` --([a-z-]+)`)
	for name, page := range repositoryFiles(t, ".md") {
		code := regexp.MustCompile("`[^`\n]+`").FindAllString(manualtest.Prose(page), -1)
		for _, block := range manualtest.Blocks(page) {
			if block.Language == "sh" {
				code = append(code, strings.ReplaceAll(block.Text, "\\\n", ""))
			}
		}
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			line := match[1] + match[2]
			words, _, _ := strings.Cut(line, " --")
			cmd, _, err := root.Find(strings.Fields(words))
			if err != nil || cmd == root {
				t.Errorf("%s: `%s` names no command", name, line)
				continue
			}
			for _, flag := range flagName.FindAllStringSubmatch(line, -1) {
				if cmd.Flag(flag[1]) == nil {
					t.Errorf("%s: `%s` has the unknown flag --%s", name, line, flag[1])
				}
			}
		}
	}
}
