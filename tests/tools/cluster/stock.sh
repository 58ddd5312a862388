#!/bin/sh
# Runs in the guest: takes Kubernetes out of it, and adds swap and what only a test's nodes need.
set -eu
rm -r /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl /opt/control-plane
rm -f /etc/systemd/network/main.network
echo '127.0.0.1 localhost' >/etc/hosts
echo '/swapfile none swap sw 0 0' >>/etc/fstab

# Preparing a template clears the login keys in home folders, and the tests need theirs.
cp /root/.ssh/authorized_keys /etc/ssh/test_keys
echo 'AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/test_keys' >/etc/ssh/sshd_config.d/tests.conf

# There is no network add-on. Pods reach only their own node.
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-ptp.conflist <<'END'
{"cniVersion": "1.0.0", "name": "ptp",
 "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END

# Under emulation each of cloud-init's modules takes a second or more.
cat >/etc/cloud/cloud.cfg.d/91-quick.cfg <<'END'
ssh_genkeytypes: [ed25519]
cloud_init_modules: [write_files, set_hostname, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user, final_message]
END
