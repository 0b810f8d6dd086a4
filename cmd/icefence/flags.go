package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/suggest"
)

// addSharedFlags gives every command every setting, so that one set of flags serves all of them.
func addSharedFlags(root *cobra.Command, a *app) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.configFile, "config", "", "read settings from this YAML `FILE`")
	flags.BoolVar(&a.json, "json", false, "write results and logs as JSON")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))
	for _, key := range config.Keys() {
		if key.Flag() == "" {
			continue
		}
		flag := flags.VarPF(settingFlag{key, a.settings}, key.Flag(), "", key.Help)
		directive := cobra.ShellCompDirectiveNoFileComp
		switch key.Shape {
		case config.ShapeBool:
			flag.NoOptDefVal = "true"
		case config.ShapeFile:
			directive = cobra.ShellCompDirectiveDefault
		case config.ShapeFolder:
			directive = cobra.ShellCompDirectiveFilterDirs
		}
		cobra.CheckErr(root.RegisterFlagCompletionFunc(key.Flag(), cobra.FixedCompletions(key.Choices, directive)))
	}
}

// settingFlag only collects text. The loader validates it, together with the variables and the file.
type settingFlag struct {
	key   config.Key
	given map[string]string
}

func (f settingFlag) String() string { return f.given[f.key.Flag()] }
func (f settingFlag) Type() string   { return f.key.Placeholder }

func (f settingFlag) Set(text string) error {
	if strings.HasPrefix(text, "--") {
		return errMissingValue
	}
	if earlier, ok := f.given[f.key.Flag()]; ok && f.key.Shape == config.ShapeList {
		text = earlier + "," + text
	}
	f.given[f.key.Flag()] = text
	return nil
}

// locatingFlags matches the flags that say where a group and its tables are. No flag holds a secret, but a URL may.
var locatingFlags = regexp.MustCompile(`^(brokers|group|control-topic|dir|warehouse|(kafka|catalog|storage)-.*)$`)

// groupFlags returns the flags with which another command finds the same group and catalog. A word in capitals stands
// for what this command was not told, or must not show.
func (a *app) groupFlags(cfg *config.Config) string {
	var flags []string
	if a.configFile != "" {
		flags = append(flags, "--config "+suggest.ShellWord(a.configFile))
	}
	for _, key := range config.Keys() {
		switch text, given := a.settings[key.Flag()]; {
		case !given || !locatingFlags.MatchString(key.Flag()):
		case strings.HasSuffix(key.Flag(), "-url"):
			flags = append(flags, "--"+key.Flag()+" URL")
		case key.Shape == config.ShapeBool:
			flags = append(flags, "--"+key.Flag()+"="+suggest.ShellWord(text))
		default:
			flags = append(flags, "--"+key.Flag()+" "+suggest.ShellWord(text))
		}
	}
	if len(cfg.Brokers) == 0 {
		flags = append(flags, "--brokers HOST:PORT")
	}
	if cfg.Group == "" || cfg.Group == previewGroup && a.settings["group"] == "" {
		flags = append(flags, "--group GROUP")
	}
	if a.settings["catalog"] != "" || cfg.Dir == "" && cfg.Catalog.Type == "" {
		flags = append(flags, "--catalog URL")
	}
	return strings.Join(flags, " ")
}
