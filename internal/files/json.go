package files

// Extent is how far a JSON text reaches.
type Extent struct {
	Levels int
	// Items counts those of all lists, and LongestList those of the longest. An empty list counts as one.
	Items, LongestList int
}

// MeasureJSON decodes nothing, so it can come before a decoder that would run out of memory.
func MeasureJSON(text []byte) (e Extent) {
	// open holds the items so far of each enclosing list, and 0 for a map.
	var open []int
	const deepestParsed = 10_000
	for i := 0; i < len(text) && e.Levels <= deepestParsed; i++ {
		switch c := text[i]; c {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		case '{', '[', ',':
			if c != ',' {
				open = append(open, 0)
				e.Levels = max(e.Levels, len(open))
			}
			if last := len(open) - 1; c == '[' || last >= 0 && open[last] > 0 {
				open[last]++
				e.Items, e.LongestList = e.Items+1, max(e.LongestList, open[last])
			}
		}
	}
	return e
}
