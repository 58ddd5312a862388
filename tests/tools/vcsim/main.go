// Command vcsim runs govmomi's vCenter simulator for Refit's tests. Clients reach it through a TLS
// front that counts calls and injects faults; tests steer it through a JSON API on a second port.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"net/url"
	"os"

	_ "github.com/vmware/govmomi/pbm/simulator"
	"github.com/vmware/govmomi/simulator"
)

func main() {
	listen := flag.String("listen", "", "address of the vSphere API")
	adminListen := flag.String("admin", "", "address of the JSON API")
	certificate := flag.String("cert", "", "PEM certificate of the vSphere API")
	key := flag.String("key", "", "PEM key of the vSphere API")
	large := flag.Bool("large", false, "two clusters, two datastores and every kind of network, not one of each")
	hosts := flag.Int("hosts", 1, "hosts in each cluster")
	flag.Parse()

	model := simulator.VPX()
	model.Host, model.ClusterHost, model.Machine, model.Portgroup = 0, *hosts, 0, 0
	if *large {
		model.Cluster, model.Pool, model.Datastore = 2, 1, 2
		model.Portgroup, model.PortgroupNSX, model.OpaqueNetwork = 1, 1, 1
	}
	model.ServiceContent.About.ApiVersion = "7.0.3.0"
	delayClones(0)
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	login := url.UserPassword(os.Getenv("VCSIM_USERNAME"), os.Getenv("VCSIM_PASSWORD"))
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: login}
	model.Service.RegisterEndpoints = true
	server := model.Service.NewServer()

	registry := model.Map()
	registry.Handler = recordSource
	// So that the uploads of a lease go through the front too.
	options := registry.OptionManager()
	for _, setting := range options.Setting {
		if option := setting.GetOptionValue(); option.Key == "vcsim.server.url" {
			option.Value = "https://*"
		}
	}
	registry.AddHandler(&tools{})
	for _, pool := range registry.All("ResourcePool") {
		// The stock pool has less memory than one node.
		pool.(*simulator.ResourcePool).Runtime.Memory.MaxUsage = 1 << 40
	}

	admin, err := newAdmin(context.Background(), registry, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	front := newFront(model.Service.ServeMux, admin)
	go func() { log.Fatal(http.ListenAndServeTLS(*listen, *certificate, *key, front)) }()
	log.Fatal(http.ListenAndServe(*adminListen, routes(admin, front)))
}

func delayClones(milliseconds int) {
	// Running tasks read the map, so it is replaced and never changed. Without LockHandoff, clones of
	// one template wait side by side.
	simulator.TaskDelay.MethodDelay = map[string]int{"CloneVm": milliseconds, "LockHandoff": 0}
}
