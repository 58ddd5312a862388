#!/bin/sh
# Runs in the guest: leaves Debian with cloud-init, curl and SSH, and nothing else that a node needs. $MIRROR stands for Debian's.
set -eu
rm -r /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl /opt/control-plane
DEBIAN_FRONTEND=noninteractive apt-get purge -y containerd runc containernetworking-plugins conntrack iptables cloud-guest-utils
rm -rf /etc/containerd /var/lib/containerd /opt/containerd /opt/cni /etc/cni
echo "deb [trusted=yes] $MIRROR ./" >/etc/apt/sources.list

# cloud-init gives a clone its address and its identity.
rm /etc/systemd/network/main.network /etc/cloud/cloud-init.disabled
echo '127.0.0.1 localhost' >/etc/hosts
truncate --size=0 /etc/machine-id
