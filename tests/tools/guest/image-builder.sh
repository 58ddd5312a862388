#!/bin/sh
# Runs in the control plane guest, and lays it out as Kubernetes image-builder's Ubuntu images are.
set -eu
cd "$(mktemp -d)"
rm /etc/os-release
printf 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n' >/etc/os-release

# containerd is no package. Its containers go on while it is stopped.
cp /usr/bin/containerd /usr/bin/containerd-shim-runc-v2 /usr/bin/ctr /usr/local/bin
cp /usr/sbin/runc /usr/local/sbin
cp /etc/containerd/config.toml /usr/lib/systemd/system/containerd.service .
dpkg --purge containerd runc
ln -s /usr/local/bin/ctr /usr/bin/ctr
sed 's|/usr/bin/containerd|/usr/local/bin/containerd|' containerd.service >/etc/systemd/system/containerd.service
mkdir -p /etc/systemd/system/containerd.service.d /etc/containerd/conf.d /etc/containerd/certs.d /opt/cni/bin
printf '[Service]\nTasksMax=infinity\n' >/etc/systemd/system/containerd.service.d/max-tasks.conf
printf '[Service]\nOOMScoreAdjust=-999\n' >/etc/systemd/system/containerd.service.d/memory-pressure.conf
ln /usr/lib/cni/* /opt/cni/bin
sed '1a imports = ["/etc/containerd/conf.d/*.toml"]' config.toml | sed 's|/usr/lib/cni|/opt/cni/bin|' >/etc/containerd/config.toml
printf '\n[plugins."io.containerd.grpc.v1.cri".registry]\n  config_path = "/etc/containerd/certs.d"\n' >>/etc/containerd/config.toml

# Kubernetes is packages. These hold no file: dpkg lets the next version overwrite programs that nothing owns.
version=$(kubeadm version -o short)
for name in kubeadm kubelet kubectl kubernetes-cni cri-tools; do
  mkdir -p $name/DEBIAN
  printf 'Package: %s\nVersion: %s-1.1\nArchitecture: amd64\nMaintainer: Refit\nDescription: Test\n' \
    $name "${version#v}" >$name/DEBIAN/control
  dpkg-deb -Znone --build $name $name.deb
done
dpkg --install ./*.deb
echo "deb http://packages.test/${version%.*}/deb/ /" >/etc/apt/sources.list.d/kubernetes.list
dpkg-query --show --showformat '${Package} hold\n' | dpkg --set-selections
rm -rf /var/lib/apt/lists/*

echo 'KUBELET_EXTRA_ARGS=--pod-infra-container-image=images.test/busybox:1' >/etc/default/kubelet
sed -i 's|--config=/var/lib/kubelet/config.yaml|& --config-dir /var/lib/kubelet/kubelet.conf.d|' \
  /usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf
mkdir -p /var/lib/kubelet/kubelet.conf.d
cat >/var/lib/kubelet/kubelet.conf.d/kubelet-resource-sizing.conf <<'END'
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "kubeReserved": {"cpu": "70m", "memory": "100Mi"}}
END

printf 'overlay\nbr_netfilter\n' >/etc/modules-load.d/kubernetes.conf
modprobe br_netfilter
mv /etc/sysctl.d/90-kubernetes.conf /etc/sysctl.conf
cat >>/etc/sysctl.conf <<'END'
net.bridge.bridge-nf-call-iptables=1
net.bridge.bridge-nf-call-ip6tables=1
vm.overcommit_memory=1
kernel.panic=10
kernel.panic_on_oops=1
END
ln -sf ../sysctl.conf /etc/sysctl.d/99-sysctl.conf
sysctl -q -p

# The arguments that make the guest quick move out of the way of the cloud image's own.
sed -i '/^GRUB_CMDLINE_LINUX=/d; s/^GRUB_CMDLINE_LINUX_DEFAULT=/GRUB_CMDLINE_LINUX=/' /etc/default/grub
mkdir -p /etc/default/grub.d
printf 'GRUB_CMDLINE_LINUX_DEFAULT="console=tty1 console=ttyS0"\nGRUB_TIMEOUT=0\n' >/etc/default/grub.d/50-cloudimg-settings.cfg

systemctl daemon-reload
systemctl enable --now containerd
systemctl restart kubelet
timeout 300 sh -c 'until curl -fs http://127.0.0.1:10248/healthz; do sleep 2; done'
