package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/test/sandbox/control"
)

// scraper returns a client that sends a token, unless it is empty.
func scraper(token string, skipVerify bool) *http.Client {
	var trips http.RoundTripper = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: skipVerify}, DisableKeepAlives: true}
	if token != "" {
		trips = transport.NewBearerAuthRoundTripper(token, trips)
	}
	return &http.Client{Transport: trips}
}

// tokenWithRole returns the token of a service account of the test's namespace that has a ClusterRole.
func (c *cluster) tokenWithRole(role string) string {
	c.t.Helper()
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: role}})))
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: c.ns + "-" + role},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: c.ns, Name: role}},
	})))
	token, err := c.kube.CoreV1().ServiceAccounts(c.ns).CreateToken(c.ctx, role, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	c.must(err)
	return token.Status.Token
}

// awaitRightToMetrics keeps a scrape from coming before its role binding, since a refusal is remembered.
func (c *cluster) awaitRightToMetrics(namespace, account string) {
	c.t.Helper()
	c.eventually(account+" may read metrics", func() error {
		review, err := c.kube.AuthorizationV1().SubjectAccessReviews().Create(c.ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + namespace + ":" + account, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: "/metrics", Verb: "get"},
		}}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return errors.New("it may not")
		}
		return err
	})
}

// metricsReader returns a client that has the chart's role for readers.
func (c *cluster) metricsReader() *http.Client {
	c.t.Helper()
	const role = "gangline-metrics-reader"
	token := c.tokenWithRole(role)
	c.awaitRightToMetrics(c.ns, role)
	return scraper(token, true)
}

// serveMetrics turns on the metrics of the scheduler, the controller and the agent of a new node. It
// returns their addresses by component.
func (c *cluster) serveMetrics() (addresses map[string]string, node string) {
	c.t.Helper()
	addresses = map[string]string{}
	for _, component := range []string{control.Scheduler, control.Controller} {
		addresses[component] = c.unusedAddress()
		c.do(control.Restart, component, "--metrics-address="+addresses[component])
	}
	addresses[control.Agent] = c.unusedAddress()
	return addresses, c.addNode("dgx1-v100", agentArgs("--metrics-address="+addresses[control.Agent]))
}

// podMonitor has the fields of the Prometheus Operator's kind that say whom to scrape, and how.
type podMonitor struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Spec     struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct {
			Port, Scheme  string
			TLSConfig     struct{ InsecureSkipVerify bool }
			Authorization struct{ Credentials v1.SecretKeySelector }
		}
	}
}

// installMonitors creates what monitoring.podMonitor adds to the chart, but for the PodMonitors, which it returns.
func (c *cluster) installMonitors() (monitors []podMonitor) {
	c.t.Helper()
	var others []string
	rendered := c.helm("template", chartDir, "--kube-version", "1.34.0", "--set", "monitoring.podMonitor=true", "--show-only", "templates/monitoring.yaml")
	for document := range strings.SplitSeq(rendered, "---\n") {
		var m podMonitor
		c.must(yaml.Unmarshal([]byte(document), &m))
		if m.Kind == "PodMonitor" {
			monitors = append(monitors, m)
		} else {
			others = append(others, document)
		}
	}
	objects := strings.Join(others, "---\n")
	c.in(systemNamespace).apply(objects)
	c.t.Cleanup(func() {
		_, err := c.run(objects, "kubectl", "delete", "--ignore-not-found", "-f", "-")
		c.must(err)
	})
	return monitors
}

func TestMetricsAreRefusedToAllButReadersAndTheChartsMonitors(t *testing.T) {
	c := newCluster(t)
	addresses, _ := c.serveMetrics()
	reader, admin := c.metricsReader(), c.tokenWithRole("admin")
	shown := func(c *cluster, scraper *http.Client, url string) {
		c.t.Helper()
		c.eventually(url+" shows the metrics", func() error {
			page, err := fetchPage(scraper, url)
			return errors.Join(err, hasParts(page, "\ngangline_"))
		})
	}
	for _, address := range addresses {
		url := "https://" + address + "/metrics"
		shown(c, reader, url)
		for token, answer := range map[string]string{"": "401 Unauthorized", "not-a-token": "Authentication failed", admin: "403 Forbidden"} {
			_, err := fetchPage(scraper(token, true), url)
			c.refused(err, answer)
		}
		_, err := fetchPage(scraper("", false), "http://"+address+"/metrics")
		c.refused(err)
	}

	t.Run("the chart's monitors", func(t *testing.T) {
		needHelm(t)
		c := c.with(t)
		monitors := c.installMonitors()
		if len(monitors) != len(addresses) {
			t.Fatalf("the chart has %d PodMonitors", len(monitors))
		}
		for _, m := range monitors {
			component, endpoint := m.Spec.Selector.MatchLabels["app.kubernetes.io/component"], m.Spec.PodMetricsEndpoints[0]
			pods := c.helm("template", chartDir, "--kube-version", "1.34.0", "--show-only", "templates/"+component+".yaml")
			c.must(hasParts(pods, fmt.Sprintf("{name: %s, containerPort: 8080}", endpoint.Port), "--metrics-address=:8080"))
			var secret v1.Secret
			credentials := endpoint.Authorization.Credentials
			c.eventually("Kubernetes has filled in the token", func() error {
				err := c.client.Get(c.ctx, client.ObjectKey{Namespace: m.Metadata.Namespace, Name: credentials.Name}, &secret)
				if err == nil && len(secret.Data[credentials.Key]) == 0 {
					return errors.New("it is empty")
				}
				return err
			})
			c.awaitRightToMetrics(secret.Namespace, secret.Annotations[v1.ServiceAccountNameKey])
			shown(c, scraper(string(secret.Data[credentials.Key]), endpoint.TLSConfig.InsecureSkipVerify), endpoint.Scheme+"://"+addresses[component]+"/metrics")
		}
	})
}
