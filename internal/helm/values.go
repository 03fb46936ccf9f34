package helm

// Values are a chart's settings. Their shape is the chart's own.
type Values = map[string]any
