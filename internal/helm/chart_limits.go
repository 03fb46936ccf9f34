package helm

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/getter"

	"github.com/meshctl/meshctl/internal/files"
)

const (
	// maxChart is the limit on a chart, unpacked.
	maxChart     = 100 * files.MiB
	maxChartFile = 5 * files.MiB
	// maxSubcharts is how deep subcharts may lie within each other.
	maxSubcharts = 10
	schemaFile   = "values.schema.json"
)

var (
	// parsedFiles are those that Helm's loader expands before it returns, so they are judged first.
	parsedFiles = []string{"Chart.yaml", "Chart.lock", "values.yaml", "requirements.yaml", "requirements.lock"}

	errChartSize = fmt.Errorf("larger than the limit of %d MiB", maxChart/files.MiB)
	errSubcharts = fmt.Errorf("subcharts lie more than %d levels deep", maxSubcharts)
)

// Helm's loader stops unpacking, or following links, at this size.
func init() { archive.MaxDecompressedChartSize = maxChart }

// chartBudget holds a chart and its subcharts to the limits together. What cannot be read is left for Helm to refuse.
type chartBudget struct {
	parsed   files.Budget
	unpacked int
}

// file judges one file, by its name within a chart that is some levels of subcharts down.
func (b *chartBudget) file(name string, data []byte, level int) (err error) {
	rest, inSubchart := strings.CutPrefix(name, "charts/")
	subchart, inner, inFolder := strings.Cut(rest, "/")
	switch {
	case level > maxSubcharts:
		return errSubcharts
	case len(data) > maxChartFile:
		err = fmt.Errorf("larger than the limit of %d MiB", maxChartFile/files.MiB)
	case inSubchart && path.Ext(subchart) == ".tgz":
		name, err = "charts/"+subchart, b.archive(data, level+1)
	case inSubchart && inFolder:
		name, err = "charts/"+subchart, b.file(inner, data, level+1)
	case slices.Contains(parsedFiles, name):
		err = b.parsed.Text(string(data))
	case name == schemaFile && files.MeasureJSON(data).Levels > files.MaxLevels:
		err = files.ErrTooDeep
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (b *chartBudget) archive(data []byte, level int) error {
	unpacked, _ := archive.LoadArchiveFiles(bytes.NewReader(data))
	for _, file := range unpacked {
		if b.unpacked += len(file.Data); b.unpacked > maxChart {
			return errChartSize
		} else if err := b.file(file.Name, file.Data, level); err != nil {
			return err
		}
	}
	return nil
}

// onDisk judges a chart's folder or archive. It follows links, as Helm does.
func (b *chartBudget) onDisk(place string, level int) error {
	if info, err := os.Stat(place); err != nil || !info.IsDir() {
		data, err := files.ReadRegular(place, maxChart)
		if err != nil {
			return err
		}
		return b.archive(data, level)
	} else if level > maxSubcharts {
		return errSubcharts
	}
	for _, name := range parsedFiles {
		data, err := files.ReadRegular(filepath.Join(place, name), maxChartFile)
		if err == nil {
			err = b.file(name, data, level)
		}
		if err != nil {
			return err
		}
	}
	subcharts, _ := os.ReadDir(filepath.Join(place, "charts"))
	for _, subchart := range subcharts {
		if err := b.onDisk(filepath.Join(place, "charts", subchart.Name()), level+1); err != nil {
			return fmt.Errorf("charts/%s: %w", subchart.Name(), err)
		}
	}
	return nil
}

// checkedIndex refuses a repository's index before Helm expands its aliases.
type checkedIndex struct{ getter.Getter }

func (c checkedIndex) Get(address string, options ...getter.Option) (*bytes.Buffer, error) {
	index, err := c.Getter.Get(address, options...)
	if err != nil {
		return nil, err
	} else if err := files.CheckAliases(index.String()); err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	return index, nil
}
