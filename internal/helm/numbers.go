package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
)

// plainBelow is the size from which a template prints a floating-point number with an exponent, as in 1e+06.
const plainBelow = 1e6

// DecodeValues reads values from JSON. Helm's own reader makes every number a float64, which rounds a long one and
// changes how a template prints a large one, so large whole numbers stay whole here.
func DecodeValues(text []byte) (Values, error) {
	return decodeValues(text, func(float64) bool { return false })
}

// decodeValues leaves as floating point the large whole numbers for which wasFloat is true.
func decodeValues(text []byte, wasFloat func(float64) bool) (values Values, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil || values == nil {
		return nil, err
	}
	values, _ = secrecy.Rewrite(values, secrecy.Place{}, func(_ secrecy.Place, value any) any {
		number, isNumber := value.(json.Number)
		if !isNumber {
			return value
		}
		// One that is out of range becomes infinite, and is refused when it is encoded.
		approximate, _ := number.Float64()
		if whole, err := number.Int64(); err == nil && math.Abs(approximate) >= plainBelow && !wasFloat(approximate) {
			return whole
		}
		return approximate
	}).(Values)
	return values, nil
}

// ExactValues are values that keep their numbers when they are read from JSON.
type ExactValues Values

// UnmarshalJSON implements json.Unmarshaler.
func (v *ExactValues) UnmarshalJSON(text []byte) (err error) {
	*v, err = DecodeValues(text)
	return err
}

// readConfig decodes a revision's values. The record does not say which numbers were whole, but its manifest shows it.
func (stored *record) readConfig() (err error) {
	if len(stored.RawConfig) > 0 {
		stored.Config, err = decodeValues(stored.RawConfig, func(number float64) bool {
			return strings.Contains(stored.Manifest, fmt.Sprint(number))
		})
	}
	return err
}
