package jobspec

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// scriptBytes bounds the work spent on one call in a script, which may be huge.
const scriptBytes = 64 << 10

var (
	// call matches the wrapper's name, with any path, on a line that is no comment.
	call = regexp.MustCompile(`(?m)^(?:[^#\n]*?[\s/;&|('"])?gavel-srun['"]?[ \t]`)
	// directive matches the options on an #SBATCH line.
	directive = regexp.MustCompile(`(?m)^#SBATCH[ \t]+(.*--gavel-.*)$`)
	// underSrun matches text that ends within the arguments of a launcher of tasks.
	underSrun = regexp.MustCompile(`(?:^|[\s/;&|('"])(?:srun|mpirun|mpiexec)(?:[ \t]|\\\n)(?:[^\n;&|#]|\\\n)*$`)
	plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// FromScript returns the profile that a batch script declares, in the SPANK
// plugin's #SBATCH options or else in its first call of gavel-srun. It is only
// a hint: the script is not run, so options that hold variables are left out.
func FromScript(script string, submitted time.Time) (jobrecord.Report, bool) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec := Define(flags)
	if options := pluginOptions(script); len(options) > 0 {
		_ = spec.Parse(flags, options) // what could be read is enough
		spec.Model = cmp.Or(spec.Model, ScriptModel(script))
	} else {
		args, before := firstCall(script)
		if _ = spec.Parse(flags, args); len(spec.Command) == 0 {
			return jobrecord.Report{}, false
		}
		if underSrun.MatchString(before) {
			spec.Sizes = nil // that srun would see the variables of the size that was asked for
		}
	}
	if spec.checkSizes() != nil {
		spec.Sizes = nil
	}
	if strings.ContainsAny(spec.Model, "$`") {
		spec.Model = ""
	}
	if report := spec.Report(submitted); report.Validate() == nil {
		return report, true
	}
	return jobrecord.Report{}, false
}

// pluginOptions returns the --gavel-* options of a script under the wrapper's names.
func pluginOptions(script string) (options []string) {
	for _, line := range directive.FindAllStringSubmatch(script, 64) {
		words, _ := shellquote.Split(firstCommand(line[1]))
		takesValue := false
		for _, word := range words {
			name, ours := strings.CutPrefix(word, "--gavel-")
			if ours {
				options = append(options, "--"+name)
			} else if takesValue && !strings.HasPrefix(word, "-") {
				options = append(options, word)
			}
			takesValue = ours && !strings.Contains(name, "=")
		}
	}
	return options
}

// firstCall returns the arguments of the first call of the wrapper that has any, and the text before them.
func firstCall(script string) (args []string, before string) {
	for _, at := range call.FindAllStringIndex(script, 16) {
		rest := script[at[1]:]
		if words, err := shellquote.Split(firstCommand(rest[:min(len(rest), scriptBytes)])); err == nil && len(words) > 0 {
			return words, script[max(0, at[1]-scriptBytes):at[1]]
		}
	}
	return nil, ""
}

// firstCommand cuts shell text at the first operator, comment or line end outside quotes.
func firstCommand(text string) string {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == '>':
			return strings.TrimSuffix(text[:i], " 2")
		case strings.IndexByte("\n;&|<", c) >= 0, c == '#' && (i == 0 || text[i-1] == ' '):
			return text[:i]
		}
	}
	return text
}

// Quote returns a line from which any POSIX shell reads exactly these words.
// shellquote.Join will not do: it leaves a leading # bare.
func Quote(words ...string) string {
	// sbatch refuses a script in which CR is followed by LF.
	escape := strings.NewReplacer("'", `'\''`, "\r", "\r''")
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + escape.Replace(word) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
