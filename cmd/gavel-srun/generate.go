package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
)

// generate prints a file for packaging. It is an option, not a subcommand,
// since any word may be the name of a program to run.
func generate(root *cobra.Command, file string) error {
	out := root.OutOrStdout()
	switch file {
	case "man":
		// SOURCE_DATE_EPOCH sets the page's date.
		return doc.GenMan(root, &doc.GenManHeader{Section: "1", Source: "Gavel " + version.Number, Manual: "Gavel for Slurm"}, out)
	case "bash":
		return root.GenBashCompletionV2(out, true)
	case "zsh":
		return root.GenZshCompletion(out)
	case "fish":
		return root.GenFishCompletion(out, true)
	}
	return fmt.Errorf("--generate %q: choose one of man, bash, zsh, fish", file)
}

// complete offers the values of options; cobra offers their names.
func complete(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	choices := map[string][]string{"--signal": jobspec.Signals(), "--framework": jobspec.Frameworks()}
	if len(args) > 0 && choices[args[len(args)-1]] != nil {
		return choices[args[len(args)-1]], cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveDefault
}
