// Command etcd stands in for the kubelets and the stacked etcd of a simulated control plane, as far as Cluster API
// talks to them: it forwards ports of the etcd pods, and answers questions about the members.
package main

import (
	"crypto/tls"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

func main() {
	listen := flag.String("listen", "", "the kubelets' host:port")
	folder := flag.String("members", "", "a folder with a file for each member, which is empty while it is down")
	certFile := flag.String("cert", "", "a server certificate of etcd's authority")
	keyFile := flag.String("key", "", "its key")
	flag.Parse()

	certificate, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	if err != nil {
		log.Fatal(err)
	}
	kubelets := &kubelets{cluster: &cluster{folder: *folder}, certificate: certificate}
	http.HandleFunc("/portForward/kube-system/{pod}", kubelets.forward)
	log.Fatal(http.ListenAndServeTLS(*listen, *certFile, *keyFile, nil))
}

type kubelets struct {
	cluster     *cluster
	certificate tls.Certificate
}

func (k *kubelets) forward(w http.ResponseWriter, r *http.Request) {
	name, isEtcd := strings.CutPrefix(r.PathValue("pod"), "etcd-")
	if !isEtcd || !k.cluster.isUp(name) {
		http.Error(w, "the pod does not run", http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	listener := &streams{accepted: make(chan net.Conn, 1)}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, listener.offer)
	if connection == nil {
		return
	}
	defer connection.Close()
	listener.closed = connection.CloseChan()

	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&k.certificate)))
	defer server.Stop()
	member := &member{name: name, cluster: k.cluster}
	pb.RegisterClusterServer(server, member)
	pb.RegisterMaintenanceServer(server, member)
	// It ends with an error when the client hangs up.
	_ = server.Serve(listener)
}

// streams is a listener whose connections are the data streams of one port-forward.
type streams struct {
	accepted chan net.Conn
	closed   <-chan bool
}

func (s *streams) offer(stream httpstream.Stream, replied <-chan struct{}) error {
	if stream.Headers().Get("streamType") != "data" {
		return nil
	}
	near, far := net.Pipe()
	pump := func(to io.WriteCloser, from io.Reader) {
		<-replied
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pump(near, stream)
	go pump(stream, near)
	s.accepted <- far
	return nil
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case connection := <-s.accepted:
		return connection, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error   { return nil }
func (s *streams) Addr() net.Addr { return &net.TCPAddr{} }
