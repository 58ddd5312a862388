// Command etcd stands in for the kubelets and the stacked etcd of a simulated control plane. It forwards ports of the
// etcd pods with the container runtimes' own library, answers Cluster API's questions about the members, and passes
// on the snapshots of the real etcd that has the cluster's objects.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

func main() {
	listen := flag.String("listen", "", "the kubelets' host:port")
	folder := flag.String("members", "", "a folder with a file for each member, which is empty while it is down")
	certFile := flag.String("cert", "", "a server certificate of etcd's authority")
	keyFile := flag.String("key", "", "its key")
	caFile := flag.String("ca", "", "that authority, which a client's certificate needs too")
	store := flag.String("store", "", "the real etcd's host:port")
	flag.Parse()

	certificate, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	exitOn(err)
	authority, err := os.ReadFile(*caFile)
	exitOn(err)
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(authority)
	connection, err := grpc.NewClient(*store, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	exitOn(err)
	kubelets := &kubelets{
		cluster: &cluster{folder: *folder, store: pb.NewMaintenanceClient(connection)},
		tls: &tls.Config{
			Certificates: []tls.Certificate{certificate},
			ClientCAs:    clients,
			ClientAuth:   tls.RequireAndVerifyClientCert,
		},
	}
	http.HandleFunc("/portForward/kube-system/{pod}", kubelets.forward)
	log.Fatal(http.ListenAndServeTLS(*listen, *certFile, *keyFile, nil))
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type kubelets struct {
	cluster *cluster
	tls     *tls.Config
}

func (k *kubelets) forward(w http.ResponseWriter, r *http.Request) {
	name, isEtcd := strings.CutPrefix(r.PathValue("pod"), "etcd-")
	options, err := portforward.NewV4Options(r)
	if err != nil || !isEtcd || !k.cluster.isUp(name) {
		http.Error(w, "the pod does not run", http.StatusNotFound)
		return
	}
	portforward.ServePortForward(w, r, k, name, "", options, time.Hour, time.Minute, portforward.SupportedProtocols)
}

// PortForward serves one connection as that member.
func (k *kubelets) PortForward(_ context.Context, name string, _ string, _ int32, stream io.ReadWriteCloser) error {
	near, far := net.Pipe()
	listener := &single{accepted: make(chan net.Conn, 1), closed: make(chan struct{})}
	listener.accepted <- far
	go func() {
		_, _ = io.Copy(stream, near)
		stream.Close()
	}()
	go func() {
		_, _ = io.Copy(near, stream)
		near.Close()
		close(listener.closed)
	}()

	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(k.tls)))
	defer server.Stop()
	member := &member{name: name, cluster: k.cluster}
	pb.RegisterClusterServer(server, member)
	pb.RegisterMaintenanceServer(server, member)
	// It ends with an error when the client hangs up.
	_ = server.Serve(listener)
	return nil
}

// single is a listener with one connection.
type single struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (s *single) Accept() (net.Conn, error) {
	select {
	case connection := <-s.accepted:
		return connection, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *single) Close() error   { return nil }
func (s *single) Addr() net.Addr { return &net.TCPAddr{} }
