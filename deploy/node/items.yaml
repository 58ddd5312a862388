# The default items. None of them drains or reboots a node, and any item of the default priority overrides them.
apiVersion: node.shturval.tech/v1beta2
kind: NodeConfigItem
metadata:
  name: generic-init-config
spec:
  priority: 10
  nodeconfigselector: {kubernetes.io/os: linux}
  kernelmodules:
    - {name: overlay, autoload: true}
    - {name: br_netfilter, autoload: true}
  sysctl:
    param:
      net.ipv4.ip_forward: "1"
      net.bridge.bridge-nf-call-iptables: "1"
      net.bridge.bridge-nf-call-ip6tables: "1"
  systemdunits:
    - {name: kubelet, enabled: true}
---
apiVersion: node.shturval.tech/v1beta2
kind: NodeConfigItem
metadata:
  name: controlplane-init-config
spec:
  priority: 10
  nodeconfigselector: {node-role.kubernetes.io/control-plane: ""}
  files:
    - {path: /var/lib/etcd, type: directory, mode: "0700"}
    - {path: /var/log/kubernetes, type: directory, mode: "0750"}
  kubecerts:
    # Two months before they expire, and not in the first week, so that installing Refit restarts nothing.
    rotationperiod: 300
    initialdelay: 7
