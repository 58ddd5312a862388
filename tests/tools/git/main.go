// Serves the Git repositories in a folder over HTTP, on loopback and for reading only.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"os/exec"
)

func main() {
	root := flag.String("root", "", "the folder that holds the repositories")
	port := flag.String("port", "", "the loopback port")
	flag.Parse()
	git, err := exec.LookPath("git")
	if err != nil {
		log.Fatal(err)
	}
	backend := &cgi.Handler{
		Path: git,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + *root, "GIT_HTTP_EXPORT_ALL=1"},
	}
	log.Fatal(http.ListenAndServe(net.JoinHostPort("127.0.0.1", *port), backend))
}
