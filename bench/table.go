package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

// table collects samples, and prints them as Markdown.
type table struct{ rows []*row }

type row struct {
	name, unit string
	samples    [2][]float64
}

func (t *table) begin() {
	fmt.Println("| Measure | Supervisor | Plain etcd | Ratio |\n|---|---|---|---|")
}

func (t *table) add(of side, name, unit string, value float64) {
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.name == name })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, &row{name: name, unit: unit})
	}
	t.rows[i].samples[of] = append(t.rows[i].samples[of], value)
}

func (t *table) flush() {
	for _, r := range t.rows {
		ratio := ""
		if a, b := r.samples[ours], r.samples[plain]; len(a) > 0 && len(b) > 0 && quantile(b, 0.5) > 0 {
			ratio = fmt.Sprintf("%.2f", quantile(a, 0.5)/quantile(b, 0.5))
		}
		fmt.Printf("| %s, %s | %s | %s | %s |\n", r.name, r.unit, spread(r.samples[ours]), spread(r.samples[plain]), ratio)
	}
	t.rows = nil
}

// spread is the median, with the least and the greatest.
func spread(samples []float64) string {
	if len(samples) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s–%s)", figure(quantile(samples, 0.5)), figure(slices.Min(samples)), figure(slices.Max(samples)))
}

func figure(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
