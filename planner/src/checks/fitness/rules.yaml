# What a host must not have. `from` is the first Kubernetes minor concerned, and `when` lists what
# must all be so. Of the rules with one code, the first that applies is reported.

- code: CgroupV1
  severity: Blocker
  from: [1, 35]
  when: {cgroup: 1}
  reason: which the kubelet and kubeadm refuse from 1.35
  remedy: Boot it with the kernel argument systemd.unified_cgroup_hierarchy=1.

# The date has moved twice, and 1.38 is what upstream announced last.
- code: RuntimeTooOld
  severity: Blocker
  from: [1, 38]
  when: {runtime: {name: containerd, below: [2, 0]}}
  reason: and from 1.38 the kubelet needs containerd 2.0
  remedy: Install containerd 2.
- code: RuntimeTooOld
  severity: Blocker
  from: [1, 38]
  when: {runtime: {name: cri-o, below: [1, 28]}}
  reason: and from 1.38 the kubelet needs CRI-O 1.28
  remedy: Install the CRI-O of the kubelet's minor.
- code: RuntimeTooOld
  severity: Blocker
  from: [1, 26]
  when: {runtime: {name: containerd, below: [1, 6]}}
  reason: and from 1.26 the kubelet needs containerd 1.6
  remedy: Install containerd 2.
- code: RuntimeTooOld
  severity: Warning
  from: [1, 35]
  when: {runtime: {name: containerd, below: [2, 0]}}
  reason: which is at the end of its life, and is to be refused from 1.38
  remedy: Install containerd 2.

# Distributions backport features, so a kernel's number alone never blocks.
- code: KernelTooOld
  severity: Warning
  from: [1, 32]
  when: {kernelBelow: [5, 4]}
  reason: and kubeadm supports none before 5.4
  remedy: Install a newer kernel, unless the distribution supports Kubernetes on this one.
- code: KernelTooOld
  severity: Warning
  from: [1, 25]
  when: {cgroup: 2, kernelBelow: [5, 8]}
  reason: and Kubernetes asks for 5.8 with cgroup v2
  remedy: Install a newer kernel, unless the distribution supports Kubernetes on this one.
