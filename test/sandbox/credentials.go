package sandbox

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const lifetime = 365 * 24 * time.Hour

// authority signs the API server's certificate and its clients'. Its key never reaches the disk.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "gangline-sandbox", NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, err
	}
	pem, err := certutil.EncodeCertificates(cert)
	return &authority{cert: cert, key: key, pem: pem}, err
}

// issue returns a certificate and its key in PEM.
func (a *authority) issue(usage x509.ExtKeyUsage, name string, groups ...string) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		NotBefore:   a.cert.NotBefore,
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return certPEM, keyPEM, errors.Join(certErr, keyErr)
}

// writeUserKubeconfig writes credentials for a user.
func (s *sandbox) writeUserKubeconfig(path, user string, groups ...string) error {
	cert, key, err := s.ca.issue(x509.ExtKeyUsageClientAuth, user, groups...)
	if err != nil {
		return err
	}
	return s.writeKubeconfig(path, "default", &clientcmdapi.AuthInfo{ClientCertificateData: cert, ClientKeyData: key})
}

// writeAccountKubeconfig writes credentials for one of Gangline's service accounts. With a node,
// the token names that node, as the token of a pod on it would.
func (s *sandbox) writeAccountKubeconfig(ctx context.Context, path, account, node string) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	if node != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}
	}
	token, err := s.kube.CoreV1().ServiceAccounts(systemNamespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("getting a token for service account %s: %w", account, err)
	}
	return s.writeKubeconfig(path, systemNamespace, &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (s *sandbox) writeKubeconfig(path, namespace string, user *clientcmdapi.AuthInfo) error {
	const name = "gangline-sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.server, CertificateAuthorityData: s.ca.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}
