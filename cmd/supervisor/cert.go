package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *app) cert() *cobra.Command {
	var role, out string
	var lifetime time.Duration
	var force, noCommonName bool
	issue := &cobra.Command{
		Use:   "issue NAME --role client|monitor|admin --out DIR",
		Short: "Write ca.crt, NAME.crt and NAME.key for an application",
		Long: `Write ca.crt, NAME.crt and NAME.key for an application. Run again, it renews the
certificate once a third of its life remains, and keeps the key. It does not
replace a file that no supervisor made, unless --force is given.

  client   opens etcd only, as the etcd user NAME
  monitor  opens the read-only routes of the API only
  admin    opens etcd, and all of the API but joining

With etcd's auth on, a client that logs in with a password through the JSON gateway,
as Patroni does, needs --no-common-name. That certificate is no etcd user by itself.`,
		Example: "  supervisor cert issue kube-apiserver --role client --out /etc/kubernetes/pki/etcd-supervisor",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, err := filepath.Abs(out)
			leaf := tlsutil.Leaf{
				Name: args[0], Role: tlsutil.Role(role), Lifetime: lifetime, NoCommonName: noCommonName,
				CertFile: filepath.Join(folder, args[0]+".crt"), KeyFile: filepath.Join(folder, args[0]+".key"),
			}
			switch err = cmp.Or(err, cluster.CheckName(leaf.Name)); {
			case err != nil:
			case leaf.Name == "ca":
				err = errors.New("the name ca would overwrite ca.crt")
			case !slices.Contains([]tlsutil.Role{tlsutil.RoleClient, tlsutil.RoleMonitor, tlsutil.RoleAdmin}, leaf.Role):
				err = errors.New("--role must be client, monitor or admin")
			case out == "" || lifetime <= 0:
				err = errors.New("--out is needed, and --lifetime must be positive")
			default:
				return a.issue(cmd.Context(), leaf, force)
			}
			return usageError{err}
		},
	}
	issue.Flags().StringVar(&role, "role", "", "`role`: client, monitor or admin")
	issue.Flags().StringVar(&out, "out", "", "`directory` for the three files")
	issue.Flags().DurationVar(&lifetime, "lifetime", tlsutil.DefaultLifetime, "`duration` for which it is valid; it cannot be revoked")
	issue.Flags().BoolVar(&force, "force", false, "replace files that no supervisor made, and keep a copy of each")
	issue.Flags().BoolVar(&noCommonName, "no-common-name", false, "for a client that logs in with a password through etcd's JSON gateway")
	list := &cobra.Command{
		Use:     "list",
		Short:   "List this node's certificates, and those issued on it",
		Example: "  supervisor cert list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir, _, err := a.authority()
			if err != nil {
				return err
			}
			if a.json() {
				return printJSON(certListResult{Certificates: tlsutil.List(dir)})
			}
			rows := [][]string{{"NAME", "KIND", "ROLE", "EXPIRES"}}
			for _, c := range tlsutil.List(dir) {
				rows = append(rows, []string{c.Name, string(c.Kind), string(c.Role), c.NotAfter.Local().Format(time.DateTime)})
			}
			printTable(rows)
			return nil
		},
	}
	forget := &cobra.Command{
		Use:     "forget NAME",
		Short:   "Stop warning about a certificate that is no longer used; it is not revoked",
		Example: "  supervisor cert forget old-app",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cluster.CheckName(args[0]); err != nil {
				return usageError{err}
			}
			result, err := a.act(cmd.Context(), "", func(c *apiclient.Client) (api.Result, error) { return c.Forget(cmd.Context(), args[0]) })
			if err != nil {
				return err
			}
			return show(a, result, result.Message)
		},
	}
	return group("cert", "Issue and list certificates", issue, list, forget)
}

func (a *app) issue(ctx context.Context, leaf tlsutil.Leaf, force bool) error {
	dir, authority, err := a.authority()
	if err != nil {
		return err
	}
	folder := filepath.Dir(leaf.CertFile)
	if leaf.CertFile == tlsutil.ClientFiles(dir).Cert || folder == dir.PKI("") {
		return usageError{errors.New("that would overwrite one of the node's own certificates")}
	}
	if p := problem.OfUnsetClock(clock.Now()); p != nil {
		return p
	}
	client := apiclient.New(dir)
	leaf, remark, err := leaf.FitTo(knownMembers(ctx, client))
	if err != nil {
		return err
	}
	issued, err := authority.Serving.Obtain(leaf, clock.Now())
	if err != nil {
		return err
	}
	delivery, err := authority.Serving.PlanDelivery(issued)
	if err != nil {
		return fmt.Errorf("check the files in %s: %w", folder, err)
	}
	if len(delivery.Foreign) > 0 && !force {
		return problem.New(problem.BadRequest, "nothing was written, because it would replace what `cert issue` did not make: %s",
			strings.Join(delivery.Foreign, ", ")).
			Hintf("give --out a folder of its own; or add --force, which replaces each such file and keeps a copy beside it")
	}
	// The daemon is told first, so that no certificate exists without its audit line.
	if _, err := client.Register(ctx, issued.PEM()); err != nil {
		return err
	}
	if err := dir.BecomeOwnerFor(folder); err != nil {
		return err
	}
	copies, err := delivery.Store()
	if err != nil {
		return fmt.Errorf("write to %s: %w", folder, err)
	}
	result := issueResult{Result: api.Result{Changed: delivery.Changes(), Message: "kept"}, Copies: copies}
	if issued.New {
		result.Message = "wrote"
	}
	result.Message += fmt.Sprintf(" %s (role %s), valid until %s", leaf.CertFile, leaf.Role, issued.Leaf.NotAfter.Local().Format(time.DateTime))
	if len(copies) > 0 {
		result.Message += "; what it replaced is kept as " + strings.Join(copies, ", ")
	}
	if remark != "" {
		result.Message += ". " + remark
	}
	return show(a, result, printable(result.Message))
}

// knownMembers returns the members as they have just answered, with or without quorum.
// It is empty if the daemon does not answer, which the next call to it reports.
func knownMembers(ctx context.Context, client *apiclient.Client) []api.MemberInfo {
	info, err := client.Survey(ctx)
	if failure, answered := errors.AsType[*api.Failure](err); answered && failure.LastKnown != nil {
		return failure.LastKnown.Members
	}
	return info.Members
}

// issueResult is the result of `cert issue`.
type issueResult struct {
	api.Result
	// Copies are where the replaced files of another program or cluster are kept.
	Copies []string `json:"copies,omitempty"`
}

// certListResult is the result of `cert list`.
type certListResult struct {
	Certificates []tlsutil.Listed `json:"certificates"`
}
