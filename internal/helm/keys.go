package helm

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"reflect"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

var sprigFunctions = sync.OnceValue(sprig.TxtFuncMap)

// certificateFunctions are the templates' own, with keys from elsewhere.
// They return a type that sprig does not export, hence the reflection.
func certificateFunctions(newKey func() string) template.FuncMap {
	standard, functions := sprigFunctions(), template.FuncMap{}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		functions[name] = reflect.MakeFunc(reflect.TypeOf(standard[name]), func(args []reflect.Value) []reflect.Value {
			return reflect.ValueOf(standard[name+"WithKey"]).Call(append(args, reflect.ValueOf(newKey())))
		}).Interface()
	}
	return functions
}

// newRSAKey makes what those functions would. If it cannot, they refuse the empty text.
func newRSAKey() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return ""
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

// PrepareKeys begins to make the keys of the certificates that the chart generates, so that they are ready at its turn.
func (d *Deployment) PrepareKeys() {
	if d.first == nil || d.spareKeys != nil {
		return
	}
	keys := make(chan string, d.first.keys)
	d.spareKeys = keys
	go func() {
		for range cap(keys) {
			keys <- newRSAKey()
		}
		close(keys)
	}()
}

// nextKey hands out each prepared key once.
func (d *Deployment) nextKey() string {
	if d.spareKeys != nil {
		if key, left := <-d.spareKeys; left {
			return key
		}
	}
	return newRSAKey()
}
