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
	name string
	unit string
	// samples has a list for each side.
	samples [2][]float64
}

func (t *table) begin() {
	fmt.Println("| Measure | Supervisor | Plain etcd | Ratio |\n|---|---|---|---|")
}

func (t *table) add(of side, name, unit string, value float64) {
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.name == name })
	if i < 0 {
		i = len(t.rows)
		t.rows = append(t.rows, &row{name: name, unit: unit})
	}
	t.rows[i].samples[of] = append(t.rows[i].samples[of], value)
}

func (t *table) flush() {
	for _, r := range t.rows {
		fmt.Printf("| %s, %s | %s | %s | %s |\n",
			r.name, r.unit, spread(r.samples[ours]), spread(r.samples[plain]), r.ratio())
	}
	t.rows = nil
}

// ratio is the median over pairs of runs that were taken one after the other, which
// the machine's changing speed affects alike.
func (r *row) ratio() string {
	var ratios []float64
	for i := range min(len(r.samples[ours]), len(r.samples[plain])) {
		if r.samples[plain][i] > 0 {
			ratios = append(ratios, r.samples[ours][i]/r.samples[plain][i])
		}
	}
	if len(ratios) == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", quantile(ratios, 0.5))
}

// spread is the median, with the least and the greatest.
func spread(samples []float64) string {
	if len(samples) == 0 {
		return ""
	}
	median := quantile(samples, 0.5)
	return fmt.Sprintf("%s (%s–%s)", figure(median), figure(slices.Min(samples)), figure(slices.Max(samples)))
}

// figure prints a whole number from 100 up, and three digits below that.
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
