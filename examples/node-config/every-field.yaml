# Every field of a NodeConfigItem, to copy from. It is not meant to be applied whole.
apiVersion: node.shturval.tech/v1beta2
kind: NodeConfigItem
metadata:
  name: every-field
spec:
  nodeconfigselector:
    example.com/pool: sample
  priority: 100
  swap: {}
  proxy:
    state: present
    http: http://proxy.example.com:3128
    https: http://proxy.example.com:3128
    noProxy: [.example.com, 10.0.0.0/8]
  reboot:
    whenRequired: true
  ntp:
    servers: [time.example.com]
    service: chronyd
    timezone: Europe/Berlin
  sysctl:
    param:
      vm.max_map_count: "262144"
  repositories:
    - name: corp
      state: present
      address: https://packages.example.com/debian stable main
      gpgkeyurl: https://packages.example.com/key.asc
      gpgcheck: true
      sslverify: true
      description: Corporate packages
      file: /etc/apt/sources.list.d/corp.list
    - name: retired
      state: absent
      address: https://old.example.com/debian
      gpgkey: "-----BEGIN PGP PUBLIC KEY BLOCK-----..."
  packages:
    - name: auditd
      state: present
      version: "1:4.0.2-2"
      hold: true
      unhold: true
      precommands: [mkdir -p /var/log/audit]
      precommandsrequired: true
      postcommands: [augenrules --load]
      postcommandsrequired: false
  files:
    - {path: /etc/corp, type: directory, mode: "0750", owner: root, group: root}
    - {path: /etc/motd, type: file, content: "Managed by Refit\n"}
    - {path: /etc/corp/token, mode: "0600", contentFrom: {name: corp, key: token}}
    - {path: /etc/sudoers.d/retired, state: absent}
  certificates:
    - name: corp-ca
      exist: true
      url: ca.example.com:8443
      fingerprint: 0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0
    - {name: lab-ca, content: "-----BEGIN CERTIFICATE-----..."}
  kernelarguments:
    - param: GRUB_CMDLINE_LINUX
      arguments:
        - {name: transparent_hugepage, value: never}
        - {name: quiet, state: absent}
    - {param: GRUB_TIMEOUT, value: "1", exist: true}
  kernelmodules:
    - {name: nf_conntrack, autoload: true, options: [hashsize=131072], optionsfile: conntrack.conf}
    - {name: zram, blacklist: true}
  systemdunits:
    - {name: auditd, active: true, enabled: true}
  users:
    - username: ops
      group: ops
      shell: /bin/bash
      homedir: /home/ops
      sshkeys: [ssh-ed25519 AAAA... ops@example.com]
    - {username: retired, state: absent}
  runtimecfg:
    cgroupdriver: systemd
    pauseimage: registry.example.com/pause:3.10
    registries:
      - name: images.example.com
        host: https://mirror.example.com
        capabilities: [pull, resolve]
        licenseFrom: {name: corp, key: registry}
      - {name: images.example.com, host: "https://spare.example.com", license: Bearer sample}
      - {name: retired.example.com, state: absent}
    configSections:
      - path: plugins."io.containerd.grpc.v1.cri"
        exist: true
        params:
          - {key: max_concurrent_downloads, value: 6, exist: true}
  kubelet:
    cpuManagerPolicy: static
    cpuManagerPolicyOptions: {full-pcpus-only: "true"}
    reservedSystemCPUs: 0-1
    memoryManagerPolicy: Static
    reservedMemory:
      - {numaNode: 0, limits: {memory: 1Gi}}
    topologyManagerPolicy: best-effort
    hairpinMode: PromiscuousBridge
    maxPods: 150
    nodeStatusUpdateFrequency: 10s
    httpCheckFrequency: 30s
    syncFrequency: 1m
    fileCheckFrequency: 20s
    staticPodPath: /etc/kubernetes/manifests
    staticPodURL: https://pods.example.com/static
    staticPodURLHeader: {X-Pool: sample}
    staticPodURLHeaderFrom:
      Authorization: {name: corp, key: pods}
    protectKernelDefaults: false
    serverTLSBootstrap: false
    rotateCertificates: true
    configMapAndSecretChangeDetectionStrategy: Watch
    enableServer: true
    address: 0.0.0.0
    cgroupDriver: systemd
    enableProfilingHandler: false
    tlsMinVersion: VersionTLS13
    featureGates: {GracefulNodeShutdown: true}
    systemReserved: {cpu: 500m, memory: 512Mi, ephemeral-storage: 2Gi, pid: 1000}
    kubeReserved: {memory: 256Mi}
    evictionHard: {memory.available: 256Mi}
    evictionSoft: {nodefs.available: 15%}
    evictionSoftGracePeriod: {nodefs.available: 90s}
    absent: [featureGates.SidecarContainers, kubeReserved.cpu]
  kubecerts:
    rotationperiod: 30
    initialdelay: 0
  kubeapi:
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {cpu: 2, memory: 4Gi}
    priorityClassName: system-node-critical
    priority: 2000001000
    admissionplugins: {AlwaysPullImages: true}
    featureGates: {WatchList: true}
    absent: [featureGates.SidecarContainers]
    oidc:
      state: present
      issuerurl: https://login.example.com
      clientid: kubernetes
      usernameclaim: sub
      usernameprefix: "corp:"
      groupsclaim: groups
      groupsprefix: "corp:"
      cafile: Li4u
    audit: {policy: Li4u, maxbackup: 10, maxage: 30, maxsize: 100}
    encryption:
      configFrom: {name: corp, key: encryption.yaml}
