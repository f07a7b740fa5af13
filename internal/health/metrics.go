package health

import (
	"io"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Figures are the metrics that the facts do not hold.
type Figures struct {
	Restarts     int
	Certificates []tlsutil.Listed
	// Snapshot and NextSnapshot are zero while no schedule runs.
	Snapshot, NextSnapshot time.Time
}

// WriteMetrics writes the supervisor's own series, in Prometheus's text format.
func WriteMetrics(w io.Writer, f Facts, figures Figures) error {
	// The default registry would hold etcd's series, all zero in this process.
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "etcd_supervisor", Name: name, Help: help}, labels)
		registry.MustRegister(vec)
		return vec
	}
	counter := func(name, help string) prometheus.Counter {
		c := prometheus.NewCounter(prometheus.CounterOpts{Namespace: "etcd_supervisor", Name: name, Help: help})
		registry.MustRegister(c)
		return c
	}
	number := map[bool]float64{true: 1}

	gauge("build_info", "Always 1, with the versions as labels.", "version", "etcd_version").WithLabelValues(f.Self.Versions.Supervisor, f.Self.Versions.Etcd).Set(1)
	gauge("ready", "1 for a voter with quorum.").WithLabelValues().Set(number[f.Serving()])
	phase := gauge("phase", "1 for the node's phase, 0 for the others.", "phase")
	for _, p := range cluster.Phases() {
		phase.WithLabelValues(string(p)).Set(number[p == f.Self.Phase])
	}
	problems := gauge("problems", "Current problems.", "reason", "severity")
	for _, p := range Problems(f) {
		problems.WithLabelValues(string(p.Reason), string(p.Severity)).Inc()
	}
	if f.Serving() {
		gauge("voters", "Voters in the member list. Absent without quorum.").WithLabelValues().Set(float64(len(f.Self.Members.Voters())))
		gauge("failure_tolerance", "How many more voters may fail. Absent without quorum.").WithLabelValues().Set(float64(f.Tolerance()))
	}
	expiry := gauge("certificate_expiry_timestamp_seconds", "When a certificate expires.", "name", "kind")
	lifetime := gauge("certificate_lifetime_seconds", "How long a certificate was issued for.", "name", "kind")
	for _, c := range figures.Certificates {
		lifetime.WithLabelValues(c.Name, string(c.Kind)).Set(c.Lifetime.Seconds())
		expiry.WithLabelValues(c.Name, string(c.Kind)).Set(float64(c.NotAfter.Unix()))
	}
	if !figures.Snapshot.IsZero() {
		gauge("snapshot_age_seconds", "Age of this node's newest scheduled snapshot, or before the first, how long it has been a voter.").
			WithLabelValues().Set(clock.Now().Sub(figures.Snapshot).Seconds())
		gauge("snapshot_due_timestamp_seconds", "When the next scheduled snapshot is, or was, due.").WithLabelValues().Set(float64(figures.NextSnapshot.Unix()))
	}
	counter("etcd_restarts_total", "Times that etcd ended without being asked to.").Add(float64(figures.Restarts))
	counter("log_lines_dropped_total", "Log lines lost because the log was not read or could not be written.").
		Add(float64(logging.Dropped()))

	families, err := registry.Gather()
	for i := 0; err == nil && i < len(families); i++ {
		_, err = expfmt.MetricFamilyToText(w, families[i])
	}
	return err
}
