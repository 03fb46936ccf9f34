package helm

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// A plan's renderings are thrown away, and get other template functions than what is installed.

var (
	templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	varyingCall    = regexp.MustCompile(
		`\b(gen[A-Z]\w*|rand[A-Z]\w*|uuidv4|now|htpasswd|bcrypt|encryptAES|shuffle|keys|tpl)\b`)
)

// quickKeys gives certificates an ECDSA key. Making RSA ones would be half of a plan's time.
// The functions return a type that sprig does not export, hence the reflection.
var quickKeys = sync.OnceValue(func() template.FuncMap {
	standard, quick := sprig.TxtFuncMap(), template.FuncMap{}
	newKey, _ := standard["genPrivateKey"].(func(string) string)
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		quick[name] = reflect.MakeFunc(reflect.TypeOf(standard[name]), func(args []reflect.Value) []reflect.Value {
			return reflect.ValueOf(standard[name+"WithKey"]).Call(append(args, reflect.ValueOf(newKey("ecdsa"))))
		}).Interface()
	}
	return quick
})

// previewFunctions shows a twin another day, hour and minute, so that what depends on the time counts as generated.
func previewFunctions(twin bool) template.FuncMap {
	functions := maps.Clone(quickKeys())
	if twin {
		functions["now"] = func() time.Time { return time.Now().Add(9601*time.Hour + 37*time.Minute + 11*time.Second) }
	}
	return functions
}

// mayVary reports whether two renderings of the chart can differ. A packed subchart cannot be searched, so it may.
func (c *Chart) mayVary() bool {
	return slices.ContainsFunc(c.Files, func(f File) bool {
		return strings.HasSuffix(f.Name, ".tgz") ||
			slices.ContainsFunc(templateAction.FindAll(f.Data, -1), varyingCall.Match)
	})
}
