package cli

import (
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/meshctl/meshctl/internal/ui"
)

var (
	urfavesFlagText = cli.FlagStringer
	// repetition is how urfave/cli marks a repeatable flag, which doubles the width of the column.
	repetition = regexp.MustCompile(` \[ -.*? \](\t.*)`)
)

func describeFlag(f cli.Flag) string {
	return repetition.ReplaceAllString(urfavesFlagText(f), "$1 (repeatable)")
}

func printHelp(_ io.Writer, template string, data any) {
	var text strings.Builder
	cli.HelpPrinterCustom(&text, template, data, nil)
	ui.Help(os.Stdout, text.String())
}
