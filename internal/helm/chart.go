package helm

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/prose"
)

// Chart is a chart's files, which a saved plan carries with it.
type Chart struct {
	// Origin says where it came from, for messages.
	Origin string `json:"origin"`
	Files  []File `json:"files"`
	// Guessed is set if nothing but its date or its place ties the chart to the control plane's.
	Guessed bool `json:"guessed,omitempty"`

	metadata *chart.Metadata
	defaults Values
	// wrapped is the dependency that holds the component, if this chart is a wrapper. Its values go under wrappedKey.
	wrapped         *chart.Metadata
	wrappedKey      string
	wrappedDefaults Values
	// plain is set if the chart has no subcharts but libraries.
	plain bool
	// opened is set once Open has passed.
	opened bool
}

// File is one of a chart's files. Plans and Helm's records both store it in this form.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// load makes a fresh chart each time, since rendering changes the one that it is given.
func (c *Chart) load() (*chart.Chart, error) {
	buffered := make([]*archive.BufferedFile, len(c.Files))
	for i, file := range c.Files {
		buffered[i] = &archive.BufferedFile{Name: file.Name, Data: file.Data}
	}
	loaded, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", c.Origin, err)
	}
	return loaded, nil
}

// Open checks the chart, and must come before any other use of it.
// A wrapper has the same name as the chart that it depends on.
func (c *Chart) Open() error {
	if c.opened {
		return nil
	}
	var budget chartBudget
	for _, file := range c.Files {
		if err := budget.file(file.Name, file.Data, 0); err != nil {
			return fmt.Errorf("chart %s: %w", c.Origin, err)
		}
	}
	loaded, err := c.load()
	if err != nil {
		return err
	}
	c.metadata, c.defaults, c.plain = loaded.Metadata, loaded.Values, true
	for _, sub := range loaded.Dependencies() {
		c.plain = c.plain && sub.Metadata.Type == "library"
		if sub.Name() == loaded.Name() {
			c.wrapped = sub.Metadata
			c.wrappedKey = sub.Name()
			c.wrappedDefaults = sub.Values
		}
	}
	for _, dependency := range loaded.Metadata.Dependencies {
		if dependency.Name == c.wrappedKey {
			c.wrappedKey = cmp.Or(dependency.Alias, dependency.Name)
		}
		present := false
		for _, sub := range loaded.Dependencies() {
			present = present || sub.Name() == dependency.Name
		}
		if !present {
			return fmt.Errorf("chart %s lacks its dependency %s; run helm dependency build", c.Origin, dependency.Name)
		}
	}
	c.opened = true
	return nil
}

// AppVersion is the version of the software that the chart installs.
func (c *Chart) AppVersion() string { return cmp.Or(c.wrapped, c.metadata).AppVersion }

// Version is the chart's own.
func (c *Chart) Version() string { return c.metadata.Version }

// File returns the text of one of the chart's files.
func (c *Chart) File(name string) (text string, found bool) {
	at := slices.IndexFunc(c.Files, func(f File) bool { return f.Name == filepath.ToSlash(filepath.Clean(name)) })
	if at < 0 {
		return "", false
	}
	return string(c.Files[at].Data), true
}

// IsAmong reports whether one of some versions is the chart's own, or its application's.
func (c *Chart) IsAmong(versions []string) bool {
	return slices.Contains(versions, withoutBuild(c.Version())) || slices.Contains(versions, c.AppVersion())
}

// Nest moves values that are meant for the vendor's chart to where a wrapper passes them on.
func (c *Chart) Nest(values Values) Values {
	if c.wrapped == nil || len(values) == 0 {
		return values
	}
	return Values{c.wrappedKey: values}
}

// Passed returns what the vendor's chart gets with some values, which for a wrapper includes the wrapper's defaults.
func (c *Chart) Passed(values Values) Values {
	if c.wrapped == nil {
		return values
	}
	return c.Share(Merge(c.defaults, values))
}

// Share returns those of the values that reach the vendor's chart: all of them, unless this one is a wrapper.
func (c *Chart) Share(values Values) Values {
	if c.wrapped == nil {
		return values
	}
	passed, _ := values[c.wrappedKey].(Values)
	if global, shared := values["global"].(Values); shared {
		return Merge(passed, Values{"global": global})
	}
	return passed
}

// ChangeShare changes in place those of some values that reach the vendor's chart.
func (c *Chart) ChangeShare(values Values, change func(Values) error) error {
	if c.wrapped == nil {
		return change(values)
	}
	share, _ := values[c.wrappedKey].(Values)
	share = Merge(nil, share)
	err := change(share)
	if len(share) > 0 || values[c.wrappedKey] != nil {
		values[c.wrappedKey] = share
	}
	return err
}

// DefaultsTo reports whether the vendor's chart would use some text for a value, which it may have under "global" or at
// the top.
func (c *Chart) DefaultsTo(values Values, key, text string) bool {
	defaults := c.defaults
	if c.wrapped != nil {
		defaults = c.wrappedDefaults
	}
	inForce := Merge(unwrapped(defaults), c.Passed(values))
	return cmp.Or(Text(inForce, key), Text(inForce, strings.TrimPrefix(key, "global."))) == text &&
		Text(c.Passed(values), key) == "" && Text(c.Passed(values), strings.TrimPrefix(key, "global.")) == ""
}

// reads reports whether a template names a value, which a chart can do without giving it a default.
func (c *Chart) reads(path []string) bool {
	return c.mentions(`Values\.` + regexp.QuoteMeta(strings.Join(path, ".")) + `\b`)
}

func chartOf(origin string, loaded *chart.Chart, err error) (*Chart, error) {
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", origin, err)
	}
	c := &Chart{Origin: origin}
	for _, file := range loaded.Raw {
		c.Files = append(c.Files, File{Name: file.Name, Data: file.Data})
	}
	return c, nil
}

func fromArchive(origin string, packed []byte) (*Chart, error) {
	if err := new(chartBudget).archive(packed, 0); err != nil {
		return chartOf(origin, nil, err)
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(packed))
	return chartOf(origin, loaded, err)
}

func fromPath(path string) (*Chart, error) {
	var size int64
	err := filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		if size > maxChart {
			return errChartSize
		}
		return nil
	})
	if err != nil {
		return chartOf(path, nil, err)
	}
	loaded, err := loadPath(path)
	return chartOf(path, loaded, err)
}

func loadPath(path string) (*chart.Chart, error) {
	if err := new(chartBudget).onDisk(path, 0); err != nil {
		return nil, err
	}
	return loader.Load(path)
}

func loadMetadata(path string) (*chart.Metadata, error) {
	text, err := files.Read(path, maxChartFile)
	if err != nil {
		return nil, err
	}
	metadata := &chart.Metadata{}
	if err = new(files.Budget).Text(string(text)); err == nil {
		err = yaml.Unmarshal(text, metadata)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return metadata, nil
}

// folder offers the charts in a folder and up to three levels below it, unpacked or as archives.
type folder struct {
	path   string
	offers map[string][]offer
	// broken holds why a chart could not be identified, in case it is the one wanted.
	broken error
}

func openFolder(path string) (*folder, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("--charts %s is not a folder, a repository's URL or name, or oci://…", path)
	}
	f := &folder{path: path, offers: map[string][]offer{}}
	f.scan(path, 3)
	return f, nil
}

func (f *folder) scan(path string, depth int) {
	var metadata *chart.Metadata
	var err error
	if manifest := filepath.Join(path, chartutil.ChartfileName); exists(manifest) {
		if metadata, err = loadMetadata(manifest); err != nil {
			f.broken = err
			return
		}
	} else if strings.HasSuffix(path, ".tgz") || strings.HasSuffix(path, ".tar.gz") {
		loaded, err := loadPath(path)
		if err != nil {
			f.broken = fmt.Errorf("%s: %w", path, err)
			return
		}
		metadata = loaded.Metadata
	}
	if metadata != nil {
		f.offers[metadata.Name] = append(f.offers[metadata.Name], offer{
			version: metadata.Version, appVersion: metadata.AppVersion, place: filepath.Dir(path),
			fetch: func() (*Chart, error) { return fromPath(path) },
		})
		return
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if depth > 0 && !strings.HasPrefix(entry.Name(), ".") {
			f.scan(filepath.Join(path, entry.Name()), depth-1)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (f *folder) offered(name string, _ []string) ([]offer, error) {
	if len(f.offers[name]) == 0 && f.broken != nil {
		return nil, f.broken
	}
	return f.offers[name], nil
}

// Unmentioned returns the keys that no file of the chart has, and that are likely mistyped: any at the top level,
// and below that, where maps can be free-form, those that nearly spell a default's.
func (c *Chart) Unmentioned(values Values) []string { return c.unmentioned(values, false) }

// Unknown adds to those the keys further down that no template could pass on.
func (c *Chart) Unknown(values Values) []string { return c.unmentioned(values, true) }

func (c *Chart) unmentioned(values Values, deep bool) (paths []string) {
	var visit func(values, defaults Values, prefix string)
	visit = func(values, defaults Values, prefix string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			inner, isMap := values[key].(Values)
			if below, known := defaults[key].(Values); known && isMap {
				visit(inner, below, prefix+key+".")
				continue
			}
			// A packed subchart's text cannot be searched, and it may read the global values.
			_, standard := defaults[key]
			unknown := prefix == "" && key != "global" && !standard && !c.readsAtTop(key)
			// A near miss is often part of the right key, or a word in a comment, so only its use as a key counts.
			nearMiss := prefix != "" && !strings.ContainsAny(key, "./-_") &&
				prose.DidYouMean(key, slices.Collect(maps.Keys(defaults))) != ""
			if unknown ||
				(nearMiss || deep && len(defaults) > 0 && !strings.ContainsAny(key, "./") && !c.passesOn(prefix)) &&
					!standard &&
					!c.mentions(fmt.Sprintf(`[."]%s\b|\b%[1]s:`, regexp.QuoteMeta(key))) {
				paths = append(paths, prefix+key)
			}
		}
	}
	visit(values, unwrapped(c.defaults), "")
	return paths
}

// readsAtTop reports whether a key can be one at the top of the values, and not only further down or in prose.
func (c *Chart) readsAtTop(key string) bool {
	return c.mentions(fmt.Sprintf(`(Values\)?|[\s(]|\$\w*)\.%s\b|"%[1]s"|(?m:^%[1]s:|(name|alias): *%[1]s\s*$)`,
		regexp.QuoteMeta(key))) || slices.ContainsFunc(c.Files, func(f File) bool {
		return strings.HasPrefix(f.Name, "charts/"+key)
	})
}

// passesOn reports whether a template may use whole the map at a path, or one around it, so that any key counts there.
func (c *Chart) passesOn(prefix string) bool {
	keys := strings.Split(regexp.QuoteMeta(strings.TrimSuffix(prefix, ".")), `\.`)
	return keys[0] == "" || keys[0] == "global" || c.wrapped != nil ||
		c.mentions(`(toYaml|Json|range|with|deepCopy|erge\w*|dict|include)\b[^}\n]*[."](`+strings.Join(keys, "|")+
			`)[\s)|}"]|`+
			`\.(`+strings.Join(keys, "|")+`)\s*\||\$[a-zA-Z]\w* :?= \S*\.(`+strings.Join(keys, "|")+`)[\s}]`)
}

func (c *Chart) mentions(pattern string) bool {
	mention, err := regexp.Compile(pattern)
	return err != nil || slices.ContainsFunc(c.Files, func(f File) bool {
		return mention.Match(f.Data)
	})
}
