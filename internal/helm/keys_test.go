package helm

import (
	"crypto/rsa"
	"crypto/tls"
	"strings"
	"testing"
	"text/template"
)

func TestPreparedKeysAreUsedOnceAndThenMadeAnew(t *testing.T) {
	d := &Deployment{first: &output{keys: 1}}
	d.PrepareKeys()
	chart := template.Must(template.New("").Funcs(sprigFunctions()).Funcs(certificateFunctions(d.nextKey)).
		Parse(`{{ $c := genSelfSignedCert "a" nil nil 1 }}{{ $c.Cert }}{{ $c.Key }}`))
	var keys []*rsa.PrivateKey
	for range 2 {
		var out strings.Builder
		if err := chart.Execute(&out, nil); err != nil {
			t.Fatal(err)
		}
		pair, err := tls.X509KeyPair([]byte(out.String()), []byte(out.String()))
		key, isRSA := pair.PrivateKey.(*rsa.PrivateKey)
		if err != nil || !isRSA || key.N.BitLen() != 2048 {
			t.Fatalf("a key of type %T: %v", pair.PrivateKey, err)
		}
		keys = append(keys, key)
	}
	if keys[0].Equal(keys[1]) {
		t.Fatal("two certificates have one key")
	}
}
