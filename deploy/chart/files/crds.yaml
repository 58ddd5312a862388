---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: infrastructureproviders.cluster.shturval.tech
spec:
  group: cluster.shturval.tech
  names:
    categories:
    - refit
    kind: InfrastructureProvider
    plural: infrastructureproviders
    singular: infrastructureprovider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A VM platform, and the map from Kubernetes versions to its templates.
        properties:
          spec:
            description: A VM platform, and the map from Kubernetes versions to its templates.
            properties:
              addOnRanges:
                description: Add-ons and release lines beside those that Refit knows, or in their place.
                items:
                  description: What an add-on's makers say of Kubernetes.
                  properties:
                    asOf:
                      description: When they were read, such as 2026-08.
                      maxLength: 10
                      nullable: true
                      type: string
                    chartMajorOffset:
                      description: >-
                        By how much a chart's major is above the add-on's, if their minors are the
                        same. 0 for equal versions.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    charts:
                      description: The names of its charts.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 16
                      type: array
                    followsKubernetes:
                      description: Whether its 1.N is for Kubernetes 1.N alone.
                      nullable: true
                      type: boolean
                    images:
                      description: The ends of its images' paths, such as cilium/cilium.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 16
                      type: array
                    lines:
                      description: Its release lines.
                      items:
                        properties:
                          from:
                            description: The lowest minor of Kubernetes that it is for.
                            maxLength: 128
                            pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                            type: string
                          to:
                            description: The highest, if there is one.
                            maxLength: 128
                            nullable: true
                            pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                            type: string
                          version:
                            description: >-
                              A minor of the add-on ("1.18"), a patch from which on the range holds
                              ("1.18.3"), or "*" for all.
                            maxLength: 32
                            pattern: ^(\*|[0-9]{1,4}(\.[0-9]{1,4}){1,2})$
                            type: string
                        required:
                        - from
                        - version
                        type: object
                      maxItems: 64
                      type: array
                    name:
                      description: The add-on. An entry with the name of a built-in one adds to that.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    oneMinorAtATime:
                      description: Whether it has to go through each of its own minors.
                      nullable: true
                      type: boolean
                    source:
                      description: Where the ranges are stated.
                      maxLength: 512
                      nullable: true
                      type: string
                    versionLabel:
                      description: >-
                        The workload's label that has the add-on's version, where the image's tag does
                        not.
                      maxLength: 317
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
              allowEditCSI:
                description: Accepted and not acted on.
                nullable: true
                type: boolean
              allowedNamespaces:
                description: Other namespaces that may use this provider. Absent means none; empty means all.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              allowedOptions:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: >-
                  By option, the placements and networks that machines may choose beside those of
                  `config`. "*" allows any.
                type: object
              automaticVersion:
                description: "The minor that a ClusterUpgrade's `version: Automatic` means."
                maxLength: 128
                nullable: true
                pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                type: string
              backups:
                description: >-
                  Where etcd's snapshots go. With it, each step of a control plane waits for a
                  fresh one.
                nullable: true
                properties:
                  endpoint:
                    description: The address of an S3 server other than Amazon's.
                    maxLength: 512
                    nullable: true
                    pattern: ^https?://[^@ ]+$
                    type: string
                  keep:
                    description: How many backups of each cluster stay. Default 3.
                    format: uint32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  recipients:
                    description: The age public keys to encrypt to, beside that of the Secret's identity.
                    items:
                      maxLength: 2048
                      pattern: ^age1[a-z0-9]+$
                      type: string
                    maxItems: 16
                    type: array
                  region:
                    description: The bucket's region. Default us-east-1.
                    maxLength: 63
                    nullable: true
                    pattern: ^[-a-z0-9]+$
                    type: string
                  secretRef:
                    description: |-
                      The Secret, in the provider's namespace, with accessKeyId and secretAccessKey for S3, and optionally
                      sessionToken, ca.crt and an age identity.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: s3://BUCKET/PREFIX, or file:///FOLDER for a folder that the manager has mounted.
                    maxLength: 512
                    pattern: ^(s3://[a-z0-9]|file:///)[!-~]*$
                    type: string
                required:
                - url
                type: object
              config:
                description: Settings of the driver, which validates them.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              contact:
                description: "Whom a cluster's administrator asks for a template that the map lacks: a team, an address or a URL."
                maxLength: 256
                minLength: 1
                nullable: true
                type: string
              discovery:
                description: Has templates whose names match join the map, in status.
                nullable: true
                properties:
                  namePattern:
                    description: "`*` stands for any text and `?` for one character. With a `/`, it is matched against the template's path."
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - namePattern
                type: object
              imageFields:
                description: Where the image is named in machine template kinds that Refit does not know.
                items:
                  properties:
                    apiGroup:
                      description: The kind's API group. Absent matches any.
                      nullable: true
                      type: string
                    kind:
                      description: The machine template kind, such as HCloudMachineTemplate.
                      type: string
                    path:
                      description: The field, such as `spec.template.spec.disks[0].image`.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must start with spec.
                        rule: self.startsWith('spec.')
                    value:
                      default: Name
                      description: >-
                        Whether the field takes the template's Name as mapped, or its Id on the
                        platform.
                      enum:
                      - Name
                      - Id
                      type: string
                  required:
                  - kind
                  - path
                  type: object
                maxItems: 64
                type: array
              ipAddressPoolName:
                description: Accepted and not acted on. A machine names its pools in `addressesFromPools`.
                nullable: true
                type: string
              maxConcurrentClones:
                description: How many VMs one manager may be creating on the platform at once. Default 10.
                format: uint32
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: integer
              notify:
                description: >-
                  Webhooks that are told when an upgrade starts, waits for approval, is blocked,
                  reverts and is done.
                items:
                  properties:
                    secretRef:
                      description: >-
                        The Secret, in the provider's namespace, with the keys url, and optionally
                        signingKey and ca.crt.
                      properties:
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - secretRef
                  type: object
                maxItems: 10
                type: array
              proof:
                description: Whether and how a template is booted once before its first use.
                nullable: true
                properties:
                  machine:
                    default: {}
                    description: The VM, where the template's and the provider's own settings will not do.
                    properties:
                      diskGiB:
                        description: The size of the boot disk.
                        format: uint32
                        maximum: 1048576.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      memoryMiB:
                        description: Memory.
                        format: uint32
                        maximum: 67108864.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      networks:
                        description: As in a RefitMachine. Pools are in the provider's namespace.
                        items:
                          properties:
                            addressesFromPools:
                              description: >-
                                Cluster API IPAM pools, each of which gives one static address. Absent leaves
                                it to the platform.
                              items:
                                properties:
                                  apiGroup:
                                    description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                    type: string
                                  kind:
                                    description: The pool's kind, such as InClusterIPPool.
                                    type: string
                                  name:
                                    description: The pool's name.
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              maxItems: 8
                              type: array
                            name:
                              description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                              nullable: true
                              type: string
                            nameservers:
                              description: DNS servers, for use with static addresses.
                              items:
                                format: ip
                                type: string
                              type: array
                          type: object
                        maxItems: 10
                        type: array
                      numCPUs:
                        description: Virtual CPUs.
                        format: uint32
                        maximum: 4096.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      options:
                        description: Settings of the driver, as in a RefitMachine.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      zone:
                        description: The zone, on platforms that have zones.
                        nullable: true
                        type: string
                    type: object
                  policy:
                    default: WhenPossible
                    description: |-
                      Required blocks a step whose template cannot be proved. WhenPossible reports it as not
                      checked. "Off", which YAML needs in quotes, boots nothing.
                    enum:
                    - Required
                    - WhenPossible
                    - "Off"
                    type: string
                  timeoutSeconds:
                    description: How long the VM may take to start, and then again to report. The default is 900.
                    format: uint32
                    maximum: 86400.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              providerRef:
                description: >-
                  The Secret, in this namespace, that holds the login. Without one, entries stay
                  Unverified.
                nullable: true
                properties:
                  apiVersion:
                    description: v1 for a Secret.
                    nullable: true
                    type: string
                  kind:
                    description: Secret, the default. Other kinds are accepted and give no login.
                    nullable: true
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: If given, it must be the provider's own namespace.
                    nullable: true
                    type: string
                required:
                - name
                type: object
              requireApproval:
                description: Whether every plan waits for approval, whatever its ClusterUpgrade says.
                type: boolean
              retention:
                description: Has the templates of NodeImages deleted once nothing needs them.
                nullable: true
                properties:
                  keep:
                    description: How many of the newest stay though nothing needs them. The default is 1.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  minAgeDays:
                    description: None goes before it is this old. The default is 7.
                    format: uint32
                    maximum: 3650.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              sources:
                description: >-
                  Where the programs of each version come from, for upgrades in place and for the
                  hosts driver.
                items:
                  description: "Where kubeadm, the kubelet and kubectl come from: either binaries or packages."
                  properties:
                    binaries:
                      description: Plain programs, each with a checksum.
                      nullable: true
                      properties:
                        location:
                          description: |-
                            The folder that holds the files kubeadm, kubelet and kubectl: an http or https URL without a login, or an
                            absolute path on the host.
                          maxLength: 2048
                          pattern: ^(https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?|/[^\x00-\x1f\x7f]*)$
                          type: string
                        sha256:
                          description: The SHA-256 of each file, in hexadecimal.
                          properties:
                            kubeadm:
                              description: Of kubeadm.
                              maxLength: 64
                              pattern: ^[0-9a-fA-F]{64}$
                              type: string
                            kubectl:
                              description: Of kubectl.
                              maxLength: 64
                              pattern: ^[0-9a-fA-F]{64}$
                              type: string
                            kubelet:
                              description: Of the kubelet.
                              maxLength: 64
                              pattern: ^[0-9a-fA-F]{64}$
                              type: string
                          required:
                          - kubeadm
                          - kubectl
                          - kubelet
                          type: object
                      required:
                      - location
                      - sha256
                      type: object
                    kubeVersion:
                      description: The version of the programs, such as v1.35.1.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    packages:
                      description: "deb or rpm packages. `packages: {}` is the Kubernetes project's public repositories."
                      nullable: true
                      properties:
                        key:
                          description: >-
                            The public key that signs the repository, ASCII-armoured. By default the
                            repository's own is fetched.
                          maxLength: 65536
                          minLength: 1
                          nullable: true
                          type: string
                        mirror:
                          description: "The URL of a copy of this minor's repositories: the folder that holds deb/ and rpm/."
                          maxLength: 2000
                          nullable: true
                          pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                          type: string
                      type: object
                  required:
                  - kubeVersion
                  type: object
                  x-kubernetes-validations:
                  - message: give either binaries or packages
                    rule: has(self.binaries) != has(self.packages)
                maxItems: 200
                type: array
              subtype:
                description: Accepted and not acted on.
                nullable: true
                type: string
              templates:
                description: Which template holds which Kubernetes version. The order does not matter.
                items:
                  properties:
                    fields:
                      additionalProperties:
                        type: string
                      description: >-
                        Further fields of the machine template that go with this image, such as its
                        checksum, by their paths.
                      maxProperties: 16
                      type: object
                    flavor:
                      description: Only groups that ask for this flavor take the entry.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    kubeVersion:
                      description: The version of the kubelet in the image, such as v1.35.1.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    template:
                      description: The template's name, path or id on the platform.
                      maxLength: 512
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must not start or end with a space
                        rule: self == self.trim()
                    templateNetInterface:
                      description: Accepted and not acted on.
                      nullable: true
                      type: string
                  required:
                  - kubeVersion
                  - template
                  type: object
                maxItems: 1000
                type: array
              type:
                description: |-
                  The driver: vsphere (capvs), openstack (capos), ovirt (capov), yandex (capyc),
                  cloud-director (capcd), plugin, or external for a map with no driver.
                maxLength: 63
                minLength: 1
                type: string
              versionOnly:
                description: >-
                  Whether nodes get their version without an image of it, so that a step needs no
                  entry in the map.
                type: boolean
            required:
            - type
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Refit last learnt about the platform and the map.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              findings:
                description: Ties and unusable entries, with remedies.
                items:
                  properties:
                    code:
                      description: A stable name for this kind of finding.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    remedy:
                      description: What to do about it.
                      type: string
                    severity:
                      description: A Blocker keeps new steps from starting.
                      enum:
                      - Blocker
                      - Warning
                      - Info
                      type: string
                    subject:
                      description: The version, template, group or Machine concerned.
                      type: string
                    wording:
                      description: >-
                        The values in the message and the remedy, with which the console says them in
                        another language.
                      nullable: true
                      properties:
                        message:
                          x-kubernetes-preserve-unknown-fields: true
                        remedy:
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - message
                      - remedy
                      type: object
                  required:
                  - code
                  - message
                  - remedy
                  - severity
                  - subject
                  type: object
                type: array
              ignoredKeys:
                description: Keys of the spec that Refit does not act on.
                items:
                  type: string
                type: array
              inventory:
                description: "The platform's templates, mapped or not: the first 500 by name."
                items:
                  description: A VM template or image, as the platform describes it.
                  properties:
                    createdAt:
                      description: When it came to the platform.
                      format: date-time
                      nullable: true
                      type: string
                    id:
                      description: Unique on the platform.
                      type: string
                    kubeVersion:
                      description: The Kubernetes version by the image's own metadata, never by its name.
                      nullable: true
                      type: string
                    marker:
                      description: The marker of the NodeImage for which Refit made it. A copy of it has none.
                      nullable: true
                      type: string
                    minDiskGiB:
                      description: The smallest boot disk that the image fits.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: Not always unique.
                      type: string
                    path:
                      description: The name with its folder, catalog or version, where the platform has one.
                      nullable: true
                      type: string
                    revision:
                      description: Changes with the image, on platforms where that can happen under one id.
                      nullable: true
                      type: string
                    sizeBytes:
                      description: The room that it takes on the platform.
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    snapshots:
                      description: Its snapshots, on platforms whose linked clones need one.
                      items:
                        type: string
                      nullable: true
                      type: array
                  required:
                  - id
                  - name
                  type: object
                type: array
              listedAt:
                description: >-
                  When the inventory was listed. A later listing that finds the same, and that
                  nobody asked for, is not noted.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              proofs:
                description: What booting each image has shown.
                items:
                  description: A TemplateProof, as its provider's status records it.
                  properties:
                    host:
                      description: What the VM reported.
                      nullable: true
                      properties:
                        cgroup:
                          description: "The cgroup version: 2, or 1 for the legacy and hybrid hierarchies."
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        kernel:
                          description: The kernel's release.
                          nullable: true
                          type: string
                        kubeadm:
                          description: kubeadm's version.
                          nullable: true
                          type: string
                        kubelet:
                          description: The kubelet's version.
                          nullable: true
                          type: string
                        runtime:
                          description: The container runtime, such as containerd://2.1.5.
                          nullable: true
                          type: string
                      type: object
                    image:
                      description: The image that was booted.
                      properties:
                        id:
                          description: The image's id on the platform.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        revision:
                          description: Its revision, where an image can be changed and keep its id.
                          maxLength: 1024
                          nullable: true
                          type: string
                      required:
                      - id
                      type: object
                    message:
                      description: What it waits for, or why it has no result.
                      type: string
                    started:
                      description: When the proof began.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      default: Running
                      description: >-
                        Running; Proved once the VM has reported; Failed if it ran and did not;
                        NotBooted if it never ran.
                      enum:
                      - Running
                      - Proved
                      - Failed
                      - NotBooted
                      type: string
                    template:
                      description: The template's name.
                      type: string
                  required:
                  - image
                  - template
                  type: object
                type: array
              proofsImpossible:
                description: Why no image can be proved, if that is so.
                nullable: true
                type: string
              refreshed:
                description: The last value of the annotation refit.dev/refresh that has been answered.
                nullable: true
                type: string
              templates:
                description: The state of each map entry.
                items:
                  properties:
                    failures:
                      description: The first failures, while the state is Suspect or Failed.
                      items:
                        properties:
                          cluster:
                            description: The cluster in which a step to the template has failed.
                            type: string
                          code:
                            description: The code of its finding.
                            type: string
                          namespace:
                            description: >-
                              The cluster's namespace. Unless it is the provider's own, this and the cluster
                              are aliases.
                            type: string
                          since:
                            description: When it failed.
                            format: date-time
                            type: string
                        required:
                        - cluster
                        - code
                        - namespace
                        - since
                        type: object
                      type: array
                    flavor:
                      description: The entry's flavor.
                      nullable: true
                      type: string
                    found:
                      description: The template that the entry names on the platform.
                      nullable: true
                      properties:
                        createdAt:
                          description: When it came to the platform.
                          format: date-time
                          nullable: true
                          type: string
                        id:
                          description: Unique on the platform.
                          type: string
                        kubeVersion:
                          description: The Kubernetes version by the image's own metadata, never by its name.
                          nullable: true
                          type: string
                        marker:
                          description: The marker of the NodeImage for which Refit made it. A copy of it has none.
                          nullable: true
                          type: string
                        minDiskGiB:
                          description: The smallest boot disk that the image fits.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        name:
                          description: Not always unique.
                          type: string
                        path:
                          description: The name with its folder, catalog or version, where the platform has one.
                          nullable: true
                          type: string
                        revision:
                          description: Changes with the image, on platforms where that can happen under one id.
                          nullable: true
                          type: string
                        sizeBytes:
                          description: The room that it takes on the platform.
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        snapshots:
                          description: Its snapshots, on platforms whose linked clones need one.
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - id
                      - name
                      type: object
                    kubeVersion:
                      description: The entry's version.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    losesTo:
                      description: The entry of the same version and flavor that is chosen instead of this one.
                      nullable: true
                      type: string
                    message:
                      description: Why the entry has that state.
                      type: string
                    origin:
                      description: What has brought it into the map, unless the spec has.
                      enum:
                      - Discovery
                      - NodeImage
                      - null
                      nullable: true
                      type: string
                    state:
                      description: Usable and Unverified entries can be rolled out; the others block.
                      enum:
                      - Usable
                      - Missing
                      - Ambiguous
                      - WrongVersion
                      - Unverified
                      - Suspect
                      - Failed
                      type: string
                    template:
                      description: The entry's template.
                      type: string
                    usedBy:
                      description: "The groups of the provider's own namespace that create nodes from it, as namespace/cluster/group: the first 100."
                      items:
                        type: string
                      type: array
                    usedElsewhere:
                      description: How many groups of other namespaces do.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    wording:
                      description: The values in that text, with which the console says it in another language.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - kubeVersion
                  - state
                  - template
                  type: object
                type: array
            type: object
        required:
        - spec
        title: InfrastructureProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: templateproofs.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: TemplateProof
    plural: templateproofs
    singular: templateproof
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providerName
      name: Provider
      type: string
    - jsonPath: .spec.template
      name: Template
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          One throwaway VM, booted to learn what a template holds. Refit creates it;
          deleting it voids the proof.
        properties:
          spec:
            description: One boot of one image.
            properties:
              image:
                description: The image that is booted.
                properties:
                  id:
                    description: The image's id on the platform.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  revision:
                    description: Its revision, where an image can be changed and keep its id.
                    maxLength: 1024
                    nullable: true
                    type: string
                required:
                - id
                type: object
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              machine:
                default: {}
                description: The VM.
                properties:
                  diskGiB:
                    description: The size of the boot disk.
                    format: uint32
                    maximum: 1048576.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  memoryMiB:
                    description: Memory.
                    format: uint32
                    maximum: 67108864.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  networks:
                    description: As in a RefitMachine. Pools are in the provider's namespace.
                    items:
                      properties:
                        addressesFromPools:
                          description: >-
                            Cluster API IPAM pools, each of which gives one static address. Absent leaves
                            it to the platform.
                          items:
                            properties:
                              apiGroup:
                                description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                type: string
                              kind:
                                description: The pool's kind, such as InClusterIPPool.
                                type: string
                              name:
                                description: The pool's name.
                                type: string
                            required:
                            - apiGroup
                            - kind
                            - name
                            type: object
                          maxItems: 8
                          type: array
                        name:
                          description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                          nullable: true
                          type: string
                        nameservers:
                          description: DNS servers, for use with static addresses.
                          items:
                            format: ip
                            type: string
                          type: array
                      type: object
                    maxItems: 10
                    type: array
                  numCPUs:
                    description: Virtual CPUs.
                    format: uint32
                    maximum: 4096.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  options:
                    description: Settings of the driver, as in a RefitMachine.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  zone:
                    description: The zone, on platforms that have zones.
                    nullable: true
                    type: string
                type: object
              providerName:
                description: The InfrastructureProvider, in this namespace.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              requested:
                default: false
                description: Someone asked for it, so it runs even if the map does not name the image.
                type: boolean
              template:
                description: The template's name, for display.
                type: string
              timeoutSeconds:
                description: How long the VM may take to start, and then again to report.
                format: uint32
                maximum: 86400.0
                minimum: 1.0
                type: integer
            required:
            - image
            - providerName
            - template
            - timeoutSeconds
            type: object
          status:
            description: How far the proof has got.
            nullable: true
            properties:
              booted:
                description: When the VM was first seen running. From then on it is never created again.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              host:
                description: What the VM reported.
                nullable: true
                properties:
                  cgroup:
                    description: "The cgroup version: 2, or 1 for the legacy and hybrid hierarchies."
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  kernel:
                    description: The kernel's release.
                    nullable: true
                    type: string
                  kubeadm:
                    description: kubeadm's version.
                    nullable: true
                    type: string
                  kubelet:
                    description: The kubelet's version.
                    nullable: true
                    type: string
                  runtime:
                    description: The container runtime, such as containerd://2.1.5.
                    nullable: true
                    type: string
                type: object
              message:
                description: What it waits for, or why it has no result.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              reportURL:
                description: Where the VM sends its report.
                nullable: true
                type: string
              started:
                description: When the proof began.
                format: date-time
                nullable: true
                type: string
              state:
                default: Running
                description: >-
                  Running; Proved once the VM has reported; Failed if it ran and did not;
                  NotBooted if it never ran.
                enum:
                - Running
                - Proved
                - Failed
                - NotBooted
                type: string
              tokenDigests:
                description: "SHA-256 of each token that the VM may have been given: one per run of the manager."
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: TemplateProof
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: nodeimages.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: NodeImage
    plural: nodeimages
    singular: nodeimage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providerRef.name
      name: Provider
      type: string
    - jsonPath: .spec.kubeVersion
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A template that Refit imports or builds. Once Ready, it joins its provider's
          map.
        properties:
          spec:
            description: A template that Refit makes.
            properties:
              build:
                description: Installs Kubernetes on a base image.
                nullable: true
                properties:
                  agentService:
                    description: Start the agent at boot, for clusters that do not run it as a DaemonSet.
                    type: boolean
                  base:
                    description: The name, path or id of a template that has cloud-init, and curl or wget.
                    maxLength: 512
                    minLength: 1
                    type: string
                  commands:
                    description: >-
                      Shell commands that run first, as root, such as one that names a package
                      mirror. They must hold no secret.
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    type: array
                  imageArchives:
                    description: Archives of container images to import. With any, nothing is pulled.
                    items:
                      properties:
                        sha256:
                          description: Of the file, in hexadecimal.
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        url:
                          description: An http or https URL without a login.
                          maxLength: 4096
                          pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                          type: string
                      required:
                      - sha256
                      - url
                      type: object
                    maxItems: 32
                    type: array
                  imageRepository:
                    description: The clusters' imageRepository, if it is not kubeadm's.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  machine:
                    default: {}
                    description: The VM, where the base's and the provider's own settings will not do.
                    properties:
                      diskGiB:
                        description: The size of the boot disk.
                        format: uint32
                        maximum: 1048576.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      memoryMiB:
                        description: Memory.
                        format: uint32
                        maximum: 67108864.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      networks:
                        description: As in a RefitMachine. Pools are in the provider's namespace.
                        items:
                          properties:
                            addressesFromPools:
                              description: >-
                                Cluster API IPAM pools, each of which gives one static address. Absent leaves
                                it to the platform.
                              items:
                                properties:
                                  apiGroup:
                                    description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                    type: string
                                  kind:
                                    description: The pool's kind, such as InClusterIPPool.
                                    type: string
                                  name:
                                    description: The pool's name.
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              maxItems: 8
                              type: array
                            name:
                              description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                              nullable: true
                              type: string
                            nameservers:
                              description: DNS servers, for use with static addresses.
                              items:
                                format: ip
                                type: string
                              type: array
                          type: object
                        maxItems: 10
                        type: array
                      numCPUs:
                        description: Virtual CPUs.
                        format: uint32
                        maximum: 4096.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      options:
                        description: Settings of the driver, as in a RefitMachine.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      zone:
                        description: The zone, on platforms that have zones.
                        nullable: true
                        type: string
                    type: object
                  source:
                    description: |-
                      Where kubeadm and the kubelet come from. The default is the provider's source of the version, or else the
                      Kubernetes project's public packages.
                    nullable: true
                    properties:
                      binaries:
                        description: Plain programs, each with a checksum.
                        nullable: true
                        properties:
                          location:
                            description: |-
                              The folder that holds the files kubeadm, kubelet and kubectl: an http or https URL without a login, or an
                              absolute path on the host.
                            maxLength: 2048
                            pattern: ^(https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?|/[^\x00-\x1f\x7f]*)$
                            type: string
                          sha256:
                            description: The SHA-256 of each file, in hexadecimal.
                            properties:
                              kubeadm:
                                description: Of kubeadm.
                                maxLength: 64
                                pattern: ^[0-9a-fA-F]{64}$
                                type: string
                              kubectl:
                                description: Of kubectl.
                                maxLength: 64
                                pattern: ^[0-9a-fA-F]{64}$
                                type: string
                              kubelet:
                                description: Of the kubelet.
                                maxLength: 64
                                pattern: ^[0-9a-fA-F]{64}$
                                type: string
                            required:
                            - kubeadm
                            - kubectl
                            - kubelet
                            type: object
                        required:
                        - location
                        - sha256
                        type: object
                      packages:
                        description: "deb or rpm packages. `packages: {}` is the Kubernetes project's public repositories."
                        nullable: true
                        properties:
                          key:
                            description: >-
                              The public key that signs the repository, ASCII-armoured. By default the
                              repository's own is fetched.
                            maxLength: 65536
                            minLength: 1
                            nullable: true
                            type: string
                          mirror:
                            description: "The URL of a copy of this minor's repositories: the folder that holds deb/ and rpm/."
                            maxLength: 2000
                            nullable: true
                            pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                            type: string
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give either binaries or packages
                      rule: has(self.binaries) != has(self.packages)
                required:
                - base
                type: object
              flavor:
                description: Only groups that ask for this flavor take it.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              import:
                description: Takes a finished image.
                nullable: true
                properties:
                  caBundle:
                    description: More authorities to trust for the URL, in PEM.
                    maxLength: 65536
                    nullable: true
                    type: string
                  file:
                    description: The name of a file that `refit image import` uploads.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  options:
                    description: "Settings of the driver: a placement on vSphere, the image's properties on OpenStack."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sha256:
                    description: Of the whole file, in hexadecimal.
                    maxLength: 64
                    pattern: ^[0-9a-fA-F]{64}$
                    type: string
                  url:
                    description: An OVA for vSphere; otherwise a qcow2 or raw disk. The manager fetches it.
                    maxLength: 4096
                    nullable: true
                    pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                    type: string
                required:
                - sha256
                type: object
                x-kubernetes-validations:
                - message: give either url or file
                  rule: has(self.url) != has(self.file)
              keep:
                description: "Never delete the template: not by pruning, and not with this object."
                type: boolean
              kubeVersion:
                description: The version of the kubelet in the image, such as v1.35.1.
                maxLength: 128
                pattern: >-
                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              providerRef:
                description: The InfrastructureProvider, in this namespace.
                properties:
                  name:
                    description: The InfrastructureProvider's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              templateName:
                description: The template's name on the platform. The default is this object's.
                maxLength: 80
                nullable: true
                pattern: ^[a-zA-Z0-9][-._a-zA-Z0-9]*$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              timeoutSeconds:
                description: How long making it may take. The default is 7200.
                format: uint32
                maximum: 86400.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - kubeVersion
            - providerRef
            type: object
            x-kubernetes-validations:
            - message: give either import or build
              rule: has(self.__import__) != has(self.build)
            - message: templateName cannot change
              rule: has(self.templateName) == has(oldSelf.templateName)
          status:
            default:
              observedGeneration: -1
            description: Where the template stands.
            nullable: true
            properties:
              attempt:
                description: The making of it, until that has succeeded.
                nullable: true
                properties:
                  booted:
                    default: false
                    description: Whether that VM has been seen running. From then on it is never created again.
                    type: boolean
                  bytesRead:
                    default: 0
                    description: How much the present one has read.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  bytesTotal:
                    description: The image's size, if its server states that.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  downloads:
                    default: 0
                    description: How many downloads have begun.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failure:
                    description: Why it has ended without a template.
                    nullable: true
                    properties:
                      generation:
                        description: The generation that has failed. A later one is tried afresh.
                        format: int64
                        type: integer
                      message:
                        description: The cause.
                        type: string
                    required:
                    - generation
                    - message
                    type: object
                  notBefore:
                    description: When the next may begin.
                    format: date-time
                    nullable: true
                    type: string
                  prepared:
                    default: false
                    description: Whether it has reported that it is prepared and checked.
                    type: boolean
                  started:
                    description: When it began.
                    format: date-time
                    nullable: true
                    type: string
                  tokenDigests:
                    description: "SHA-256 of each token that the build's VM may have been given: one per run of the manager."
                    items:
                      type: string
                    type: array
                type: object
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: A one-word summary.
                enum:
                - Pending
                - Importing
                - Building
                - Failed
                - Ready
                - Missing
                - Withdrawn
                - Retired
                type: string
              template:
                description: The template, as the platform lists it.
                nullable: true
                properties:
                  createdAt:
                    description: When it came to the platform.
                    format: date-time
                    nullable: true
                    type: string
                  id:
                    description: Unique on the platform.
                    type: string
                  kubeVersion:
                    description: The Kubernetes version by the image's own metadata, never by its name.
                    nullable: true
                    type: string
                  marker:
                    description: The marker of the NodeImage for which Refit made it. A copy of it has none.
                    nullable: true
                    type: string
                  minDiskGiB:
                    description: The smallest boot disk that the image fits.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  name:
                    description: Not always unique.
                    type: string
                  path:
                    description: The name with its folder, catalog or version, where the platform has one.
                    nullable: true
                    type: string
                  revision:
                    description: Changes with the image, on platforms where that can happen under one id.
                    nullable: true
                    type: string
                  sizeBytes:
                    description: The room that it takes on the platform.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  snapshots:
                    description: Its snapshots, on platforms whose linked clones need one.
                    items:
                      type: string
                    nullable: true
                    type: array
                required:
                - id
                - name
                type: object
            type: object
        required:
        - spec
        title: NodeImage
        type: object
        x-kubernetes-validations:
        - message: "what it is made of can change only after it has failed: make a new NodeImage"
          rule: >-
            (has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase ==
            'Failed') || (has(self.spec.build) && has(oldSelf.spec.build) && self.spec.build ==
            oldSelf.spec.build) || (has(self.spec.__import__) &&
            has(oldSelf.spec.__import__) && self.spec.__import__.sha256 == oldSelf.spec.__import__.sha256)
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: clusterupgrades.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: ClusterUpgrade
    plural: clusterupgrades
    singular: clusterupgrade
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.currentVersion
      name: Version
      type: string
    - jsonPath: .spec.version
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='NextNodeReady')].status
      name: Next node
      priority: 1
      type: string
    - jsonPath: .spec.channel
      name: Channel
      priority: 1
      type: string
    - jsonPath: .status.release.name
      name: Release
      priority: 1
      type: string
    - jsonPath: .metadata.namespace
      name: In
      priority: 1
      type: string
    - jsonPath: .status.reportDue
      name: Report due
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The Kubernetes version that one Cluster API cluster should run.
        properties:
          spec:
            description: The version that a cluster should run, and how to get there.
            properties:
              acceptedFindings:
                description: >-
                  Blockers of the preflight checks that the user takes on, each for one target
                  version.
                items:
                  properties:
                    code:
                      description: The finding's code.
                      maxLength: 63
                      minLength: 1
                      type: string
                    subject:
                      description: The finding's subject.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    version:
                      description: "The target for which it is accepted: a minor or an exact version."
                      maxLength: 128
                      pattern: >-
                        ^(Automatic|v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?)?)$
                      type: string
                  required:
                  - code
                  - subject
                  - version
                  type: object
                maxItems: 500
                type: array
              addOns:
                description: The Helm releases that Refit moves, and their version for each minor.
                items:
                  properties:
                    deadlineSeconds:
                      description: How long a move may take. Default 900.
                      format: uint32
                      maximum: 604800.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    helmChartProxy:
                      description: The HelmChartProxy that installs it, in the cluster's namespace.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    helmRelease:
                      description: The Flux HelmRelease that installs it.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: "Its namespace: the cluster's own, or any in the workload cluster."
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    name:
                      description: >-
                        Names the add-on in status. Without a reference, it is also the name of its
                        chart or its release.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    versions:
                      additionalProperties:
                        maxLength: 128
                        pattern: >-
                          ^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                        type: string
                      description: By minor of Kubernetes ("1.35", in quotes), the chart's version.
                      maxProperties: 32
                      type: object
                    when:
                      description: >-
                        Whether it moves before or after the control plane reaches a minor. The default
                        follows its makers' ranges.
                      enum:
                      - BeforeControlPlane
                      - AfterControlPlane
                      - null
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give helmRelease or helmChartProxy, not both
                    rule: "!has(self.helmRelease) || !has(self.helmChartProxy)"
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: add-ons need different names
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              approval:
                default: Automatic
                description: With Manual, no step starts until approvedPlan lists all that are left.
                enum:
                - Automatic
                - Manual
                type: string
              approvedGroupSteps:
                description: >-
                  The approved steps of groups that need an approval of their own. `refit approve
                  --group` writes this.
                items:
                  properties:
                    addOn:
                      description: Whether it is an add-on's move, with the chart's versions.
                      type: boolean
                    from:
                      description: Its version before the step.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    group:
                      description: The group's name, or the add-on's.
                      type: string
                    inPlace:
                      description: Whether the step keeps the nodes.
                      type: boolean
                    repeats:
                      description: >-
                        When the same step was last started. An approval that is older than that
                        attempt has been used.
                      format: date-time
                      nullable: true
                      type: string
                    template:
                      description: The VM template.
                      type: string
                    templateId:
                      description: >-
                        The template's id on the platform. If given, another image under the same name
                        needs approval again.
                      nullable: true
                      type: string
                    to:
                      description: Its version after the step.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                  required:
                  - from
                  - group
                  - template
                  - to
                  type: object
                type: array
              approvedPlan:
                description: The approved plan. `refit approve` writes this.
                items:
                  properties:
                    addOn:
                      description: Whether it is an add-on's move, with the chart's versions.
                      type: boolean
                    from:
                      description: Its version before the step.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    group:
                      description: The group's name, or the add-on's.
                      type: string
                    inPlace:
                      description: Whether the step keeps the nodes.
                      type: boolean
                    repeats:
                      description: >-
                        When the same step was last started. An approval that is older than that
                        attempt has been used.
                      format: date-time
                      nullable: true
                      type: string
                    template:
                      description: The VM template.
                      type: string
                    templateId:
                      description: >-
                        The template's id on the platform. If given, another image under the same name
                        needs approval again.
                      nullable: true
                      type: string
                    to:
                      description: Its version after the step.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                  required:
                  - from
                  - group
                  - template
                  - to
                  type: object
                type: array
              approvedTemplates:
                additionalProperties:
                  type: string
                description: >-
                  By group, the template of its minor that it may take. `refit approve` writes
                  this.
                type: object
              canary:
                description: What a worker group's first new node must pass before any old one goes.
                nullable: true
                properties:
                  gates:
                    description: All of these must pass.
                    items:
                      properties:
                        job:
                          description: >-
                            The spec of a Job that must succeed. It runs on the new node, unless it names
                            another.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: Names the gate in status.
                          maxLength: 32
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: The namespace of the workload or the Job, in the workload cluster.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        workload:
                          description: Passes while all of its pods are available.
                          nullable: true
                          properties:
                            kind:
                              description: Its kind.
                              enum:
                              - Deployment
                              - StatefulSet
                              - DaemonSet
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                      required:
                      - name
                      - namespace
                      type: object
                      x-kubernetes-validations:
                      - message: give either workload or job
                        rule: has(self.workload) != has(self.job)
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: gates need different names
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  soakSeconds:
                    default: 0
                    description: How long the node must stay Ready.
                    format: uint32
                    maximum: 604800.0
                    minimum: 0.0
                    type: integer
                  timeoutSeconds:
                    description: How long after the soak the gates may take to pass. Default 600.
                    format: uint32
                    maximum: 604800.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              channel:
                description: >-
                  The release channel to follow. Its PlatformReleases then give each minor's
                  patch, and what Automatic means.
                maxLength: 63
                minLength: 1
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              clusterName:
                description: The Cluster, in this namespace.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              givenUp:
                description: >-
                  Keeps the cluster from the target until someone asks again. `refit abort` and
                  `refit rollback` write this.
                nullable: true
                properties:
                  release:
                    description: The cluster's release at the time. Another release asks again.
                    nullable: true
                    type: string
                  retry:
                    description: spec.retry at the time. A higher value asks again.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  returnTo:
                    description: For a rollback by a minor, the version to go back to.
                    maxLength: 128
                    nullable: true
                    pattern: >-
                      ^(Automatic|v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?)?)$
                    type: string
                  rollback:
                    description: What spec.rollback would be for that.
                    nullable: true
                    properties:
                      from:
                        description: The minor that the cluster leaves. The request counts for no other.
                        maxLength: 128
                        pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                        type: string
                      skipKubeadmSkewCheck:
                        default: false
                        description: >-
                          Consent to skip Cluster API's KubeadmVersionSkew check on a worker group while
                          it goes back.
                        type: boolean
                    required:
                    - from
                    type: object
                  templates:
                    additionalProperties:
                      properties:
                        kubeVersion:
                          description: The version that the template holds. For any other, the group follows the map.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        template:
                          description: The template's name, path or id on the platform.
                          maxLength: 512
                          minLength: 1
                          type: string
                      required:
                      - kubeVersion
                      - template
                      type: object
                    description: For a rollback of a patch or an image, what each group ran before it.
                    maxProperties: 200
                    type: object
                  version:
                    description: spec.version at the time. Another value asks again.
                    maxLength: 128
                    pattern: >-
                      ^(Automatic|v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?)?)$
                    type: string
                required:
                - version
                type: object
              groups:
                description: >-
                  The order and settings of groups. The control plane goes first; unlisted groups
                  follow by name.
                items:
                  properties:
                    approval:
                      description: With Manual, each step of the group waits until approvedGroupSteps lists it.
                      enum:
                      - Automatic
                      - Manual
                      - null
                      nullable: true
                      type: string
                    canary:
                      description: The group's own canary, in place of the cluster's.
                      nullable: true
                      properties:
                        gates:
                          description: All of these must pass.
                          items:
                            properties:
                              job:
                                description: >-
                                  The spec of a Job that must succeed. It runs on the new node, unless it names
                                  another.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                description: Names the gate in status.
                                maxLength: 32
                                minLength: 1
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              namespace:
                                description: The namespace of the workload or the Job, in the workload cluster.
                                maxLength: 63
                                minLength: 1
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              workload:
                                description: Passes while all of its pods are available.
                                nullable: true
                                properties:
                                  kind:
                                    description: Its kind.
                                    enum:
                                    - Deployment
                                    - StatefulSet
                                    - DaemonSet
                                    type: string
                                  name:
                                    description: Its name.
                                    maxLength: 253
                                    minLength: 1
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - kind
                                - name
                                type: object
                            required:
                            - name
                            - namespace
                            type: object
                            x-kubernetes-validations:
                            - message: give either workload or job
                              rule: has(self.workload) != has(self.job)
                          maxItems: 32
                          type: array
                          x-kubernetes-validations:
                          - message: gates need different names
                            rule: self.all(a, self.exists_one(b, a.name == b.name))
                        soakSeconds:
                          default: 0
                          description: How long the node must stay Ready.
                          format: uint32
                          maximum: 604800.0
                          minimum: 0.0
                          type: integer
                        timeoutSeconds:
                          description: How long after the soak the gates may take to pass. Default 600.
                          format: uint32
                          maximum: 604800.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    flavor:
                      description: The group takes only map entries of this flavor.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    machineTemplate:
                      description: >-
                        The machine template that Refit copies, with the group's image, for each step.
                        A change of it rolls the group.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    name:
                      description: >-
                        The name of a MachineDeployment, a MachinePool or the control plane; with a
                        ClusterClass, a worker's name in the topology.
                      maxLength: 63
                      minLength: 1
                      type: string
                    windows:
                      description: The group's own windows, in place of the cluster's.
                      items:
                        properties:
                          days:
                            description: The days on which it opens. Empty means every day.
                            items:
                              enum:
                              - Mon
                              - Tue
                              - Wed
                              - Thu
                              - Fri
                              - Sat
                              - Sun
                              type: string
                            maxItems: 7
                            type: array
                          end:
                            description: "When it closes, as \"HH:MM\": on the next day, unless that is after the start."
                            maxLength: 5
                            pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                            type: string
                          start:
                            description: When it opens, as "HH:MM".
                            maxLength: 5
                            pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                            type: string
                          timeZone:
                            description: An IANA zone such as Europe/Berlin. Default UTC.
                            maxLength: 64
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - end
                        - start
                        type: object
                      maxItems: 32
                      type: array
                  required:
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-validations:
                - message: a group can be listed only once
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              imageVariable:
                description: |-
                  For a ClusterClass cluster, the variable that names the VM template, as NAME or NAME.FIELD. By default
                  Refit finds it in the class.
                maxLength: 256
                minLength: 1
                nullable: true
                type: string
              maxConcurrentGroups:
                description: How many worker groups may roll at once. Default 1.
                format: uint32
                maximum: 200.0
                minimum: 1.0
                nullable: true
                type: integer
              nodeAgent:
                description: >-
                  If given, even empty, each new node is handed to the node agent before an old
                  one goes.
                nullable: true
                properties:
                  deadlineSeconds:
                    description: How long a new node may take to be configured. Default 900.
                    format: uint32
                    maximum: 604800.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  image:
                    description: >-
                      An image with refit and refit-agent. If given, the manager installs them into
                      the cluster.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    pattern: ^[!-~]+$
                    type: string
                  oidc:
                    description: >-
                      If given, the install includes the item controlplane-oidc-nci with these
                      settings.
                    nullable: true
                    properties:
                      cafile:
                        description: "The provider's CA certificate: PEM, in base64."
                        maxLength: 262144
                        nullable: true
                        pattern: ^([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{4}|[a-zA-Z0-9+/]{3}=|[a-zA-Z0-9+/]{2}==)$
                        type: string
                      clientid:
                        description: The client for which tokens must be issued.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      groupsclaim:
                        description: The claim that holds the groups.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      groupsprefix:
                        description: Put before each group's name.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      issuerurl:
                        description: The provider's https URL.
                        maxLength: 2048
                        pattern: ^https://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                        type: string
                      state:
                        description: absent turns this login off.
                        enum:
                        - present
                        - absent
                        - Present
                        - Absent
                        type: string
                      usernameclaim:
                        description: The claim that holds the user's name; sub by default.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      usernameprefix:
                        description: Put before each user's name.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give issuerurl and clientid, unless the login is absent
                      rule: >-
                        has(self.issuerurl) && has(self.clientid) || has(self.state) && self.state in
                        ['absent', 'Absent']
                  skipDefaultItems:
                    default: false
                    description: Whether the install leaves out generic-init-config and controlplane-init-config.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: oidc is installed only with image
                  rule: has(self.image) || !has(self.oidc)
              onFailure:
                default: Halt
                description: >-
                  Whether a failed step stays where it is (Halt), or is taken back while every
                  old node stands (Revert).
                enum:
                - Halt
                - Revert
                type: string
              pinnedTemplates:
                additionalProperties:
                  properties:
                    kubeVersion:
                      description: The version that the template holds. For any other, the group follows the map.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    template:
                      description: The template's name, path or id on the platform.
                      maxLength: 512
                      minLength: 1
                      type: string
                  required:
                  - kubeVersion
                  - template
                  type: object
                description: By group, a template that it takes in place of the map's, for one version.
                maxProperties: 200
                type: object
              providerRef:
                description: The InfrastructureProvider whose map gives the templates.
                properties:
                  name:
                    description: The InfrastructureProvider's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace, if it is not this object's.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              retry:
                description: >-
                  Raise it to have a failed image, gate, task or add-on tried again. `refit
                  retry` does.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              rollback:
                description: Allows `version` to be one minor lower. `refit rollback` writes this.
                nullable: true
                properties:
                  from:
                    description: The minor that the cluster leaves. The request counts for no other.
                    maxLength: 128
                    pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                    type: string
                  skipKubeadmSkewCheck:
                    default: false
                    description: >-
                      Consent to skip Cluster API's KubeadmVersionSkew check on a worker group while
                      it goes back.
                    type: boolean
                required:
                - from
                type: object
              spares:
                description: How many VMs may be cloned ahead of their steps, powered off. Default 0.
                format: uint32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              stallAfterSeconds:
                description: >-
                  How long a Machine may take to join or leave before the upgrade reports
                  Stalled. Default 900.
                format: uint32
                maximum: 604800.0
                minimum: 1.0
                nullable: true
                type: integer
              stepDeadlineSeconds:
                description: |-
                  How long a step may take. Once set, no old node is released after it. Without it, a step is
                  reported after an hour, plus its canary's time and 30 minutes a node.
                format: uint32
                maximum: 31536000.0
                minimum: 1.0
                nullable: true
                type: integer
              stepsBy:
                description: >-
                  Who starts each step. With Git, Refit checks, guards and holds, and starts
                  none. Default Refit.
                enum:
                - Refit
                - Git
                - null
                nullable: true
                type: string
              strategy:
                description: >-
                  RollingUpdate replaces nodes, and InPlace keeps them. The default is InPlace on
                  bare hosts, else RollingUpdate.
                enum:
                - RollingUpdate
                - InPlace
                - null
                nullable: true
                type: string
              suspend:
                default: false
                description: While true, no step starts and no further old node is released.
                type: boolean
              tasks:
                description: >-
                  Jobs that run in the cluster before and after the upgrade, and each of its
                  steps.
                items:
                  properties:
                    at:
                      description: When it runs. Tasks of one time run one after another, as listed.
                      enum:
                      - BeforeUpgrade
                      - BeforeStep
                      - AfterStep
                      - AfterUpgrade
                      type: string
                    job:
                      description: The spec of a Job that must succeed.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Names the task in status.
                      maxLength: 32
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The Job's namespace, in the workload cluster. Default "default".
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - at
                  - job
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: tasks need different names
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              templateRefresh:
                default: Manual
                description: >-
                  Whether a new patch or image in the map waits for approval (Manual) or rolls
                  (Automatic).
                enum:
                - Manual
                - Automatic
                type: string
              version:
                description: A minor ("1.35", in quotes), an exact version (v1.35.1), or Automatic.
                maxLength: 128
                pattern: >-
                  ^(Automatic|v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?)?)$
                type: string
              windows:
                description: When steps may run. Empty means at any time.
                items:
                  properties:
                    days:
                      description: The days on which it opens. Empty means every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      type: array
                    end:
                      description: "When it closes, as \"HH:MM\": on the next day, unless that is after the start."
                      maxLength: 5
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as "HH:MM".
                      maxLength: 5
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: An IANA zone such as Europe/Berlin. Default UTC.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 32
                type: array
              workerPath:
                default: FewestReplacements
                description: |-
                  FewestReplacements moves workers only where version skew forces it, and at the end.
                  EveryMinor moves them after each control plane step.
                enum:
                - FewestReplacements
                - EveryMinor
                type: string
            required:
            - clusterName
            - providerRef
            - version
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far the upgrade has got.
            nullable: true
            properties:
              automaticVersion:
                description: The minor that Automatic means.
                maxLength: 128
                nullable: true
                pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                type: string
              availableVersions:
                description: Those that this cluster can reach, by an upgrade or a rollback.
                items:
                  maxLength: 128
                  pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                  type: string
                type: array
              checklist:
                description: "With tasks, add-ons or backups: all that is running and to come, in order, the steps included."
                items:
                  description: One line of the checklist.
                  properties:
                    approval:
                      description: The approval that a move still lacks.
                      enum:
                      - Platform
                      - Cluster
                      - Group
                      - null
                      nullable: true
                      type: string
                    detail:
                      description: What it does, or when.
                      type: string
                    kind:
                      description: What it is.
                      enum:
                      - Task
                      - AddOn
                      - Backup
                      - Step
                      type: string
                    name:
                      description: The task, the add-on or the step's group; "etcd" for a backup.
                      type: string
                    state:
                      description: Whether it has begun.
                      enum:
                      - Running
                      - Done
                      - Failed
                      - Abandoned
                      - Pending
                      type: string
                  required:
                  - detail
                  - kind
                  - name
                  - state
                  type: object
                type: array
              conditions:
                description: >-
                  Ready, with Reconciling or Stalled while true; NextNodeReady; and
                  NodeAgentReady with spec.nodeAgent.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              controlPlane:
                description: Each control plane node and its components.
                items:
                  properties:
                    components:
                      additionalProperties:
                        type: string
                      description: The version of each component, by its pod's image.
                      type: object
                    description:
                      description: What has failed.
                      nullable: true
                      type: string
                    name:
                      description: The Node's name, or the Machine's while it has no Node.
                      type: string
                    phase:
                      description: Whether its components run at the target version.
                      enum:
                      - UpToDate
                      - Updating
                      - Failed
                      - Unknown
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              currentVersion:
                description: The lowest version among the control plane's Machines.
                maxLength: 128
                nullable: true
                pattern: >-
                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                type: string
              deliveries:
                additionalProperties:
                  description: How far one receiver has got.
                  properties:
                    problem:
                      description: Why the last try failed.
                      nullable: true
                      type: string
                    serial:
                      description: The last notice that it needs no more.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - serial
                  type: object
                description: How far each receiver has got, by a digest of its Secret's name.
                type: object
              estimatedSeconds:
                description: >-
                  About how long the replacements that are left will take, waits for windows and
                  approvals aside.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              findings:
                description: Blockers, warnings and notes, with remedies.
                items:
                  properties:
                    code:
                      description: A stable name for this kind of finding.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    remedy:
                      description: What to do about it.
                      type: string
                    severity:
                      description: A Blocker keeps new steps from starting.
                      enum:
                      - Blocker
                      - Warning
                      - Info
                      type: string
                    subject:
                      description: The version, template, group or Machine concerned.
                      type: string
                    wording:
                      description: >-
                        The values in the message and the remedy, with which the console says them in
                        another language.
                      nullable: true
                      properties:
                        message:
                          x-kubernetes-preserve-unknown-fields: true
                        remedy:
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - message
                      - remedy
                      type: object
                  required:
                  - code
                  - message
                  - remedy
                  - severity
                  - subject
                  type: object
                type: array
              groups:
                description: Each group as it stands.
                items:
                  properties:
                    availablePatch:
                      description: The later patch that comes with it.
                      maxLength: 128
                      nullable: true
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    failedTemplate:
                      description: >-
                        The template that has failed in its last step. The provider marks it for other
                        clusters.
                      nullable: true
                      properties:
                        code:
                          description: The code of the finding.
                          type: string
                        kubeVersion:
                          description: The version that it was to hold.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        since:
                          description: When it failed.
                          format: date-time
                          type: string
                        template:
                          description: The VM template.
                          type: string
                      required:
                      - code
                      - kubeVersion
                      - since
                      - template
                      type: object
                    name:
                      description: The group's name.
                      type: string
                    nextNode:
                      description: Whether a node created now would join and run. A finding gives the cause.
                      enum:
                      - Joins
                      - Fails
                      - Unknown
                      - null
                      nullable: true
                      type: string
                    outdatedBy:
                      description: >-
                        The template that the group would take once approved; without templates, the
                        version.
                      nullable: true
                      type: string
                    replicas:
                      description: How many Machines it should have.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    role:
                      description: The group's role.
                      enum:
                      - ControlPlane
                      - Worker
                      type: string
                    roll:
                      description: >-
                        A copy of the group's refit.dev/roll annotation, in case a tool replaces the
                        whole group.
                      nullable: true
                      properties:
                        abandoned:
                          description: Machine templates that this roll tried and gave up.
                          items:
                            type: string
                          type: array
                        adopted:
                          description: Whether someone else gave the group `to`, so that Refit only holds the rollout.
                          type: boolean
                        base:
                          description: The user's machine template, from which Refit's copies stem.
                          nullable: true
                          type: string
                        earlier:
                          description: The group's finished steps toward the same goal.
                          items:
                            properties:
                              from:
                                description: The version before.
                                maxLength: 128
                                pattern: >-
                                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                                type: string
                              image:
                                description: The VM template.
                                type: string
                              inPlace:
                                description: Whether the step keeps the nodes.
                                type: boolean
                              started:
                                description: When the step began.
                                format: date-time
                                type: string
                              to:
                                description: The version after.
                                maxLength: 128
                                pattern: >-
                                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                                type: string
                            required:
                            - from
                            - image
                            - started
                            - to
                            type: object
                          type: array
                        ended:
                          description: When the group was done.
                          format: date-time
                          nullable: true
                          type: string
                        evidence:
                          description: What has been seen of an image that no node has proven.
                          nullable: true
                          properties:
                            circumstances:
                              description: >-
                                A digest of the image's identity and of the checks. The evidence counts while
                                they stay.
                              type: string
                            failure:
                              description: How it failed.
                              nullable: true
                              properties:
                                finding:
                                  description: The first finding against the image.
                                  properties:
                                    code:
                                      description: A stable name for this kind of finding.
                                      type: string
                                    message:
                                      description: The cause.
                                      type: string
                                    remedy:
                                      description: What to do about it.
                                      type: string
                                    severity:
                                      description: A Blocker keeps new steps from starting.
                                      enum:
                                      - Blocker
                                      - Warning
                                      - Info
                                      type: string
                                    subject:
                                      description: The version, template, group or Machine concerned.
                                      type: string
                                    wording:
                                      description: >-
                                        The values in the message and the remedy, with which the console says them in
                                        another language.
                                      nullable: true
                                      properties:
                                        message:
                                          x-kubernetes-preserve-unknown-fields: true
                                        remedy:
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - message
                                      - remedy
                                      type: object
                                  required:
                                  - code
                                  - message
                                  - remedy
                                  - severity
                                  - subject
                                  type: object
                                since:
                                  description: When it was found.
                                  format: date-time
                                  type: string
                              required:
                              - finding
                              - since
                              type: object
                            image:
                              description: The VM template.
                              type: string
                            tried:
                              description: The Machines that were made from it, one after the other.
                              items:
                                type: string
                              type: array
                            version:
                              description: The version that the image was to hold.
                              maxLength: 128
                              pattern: >-
                                ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                              type: string
                          required:
                          - circumstances
                          - image
                          - version
                          type: object
                        from:
                          description: What the group had before.
                          properties:
                            image:
                              description: The VM template in it. Empty after a step that kept the machine template.
                              type: string
                            machineTemplate:
                              description: The InfraMachineTemplate's name.
                              type: string
                            version:
                              description: The Kubernetes version.
                              maxLength: 128
                              pattern: >-
                                ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                              type: string
                          required:
                          - image
                          - machineTemplate
                          - version
                          type: object
                        generation:
                          description: >-
                            The ClusterUpgrade's generation when the roll began. A new generation resets
                            `reverts`.
                          format: int64
                          type: integer
                        givenUp:
                          description: What the roll aimed at before it was taken back.
                          nullable: true
                          properties:
                            barred:
                              description: >-
                                A digest of the image's identity and of the checks that it failed. While they
                                stay, it is not tried again.
                              nullable: true
                              type: string
                            cause:
                              description: Why it was given up.
                              type: string
                            image:
                              description: The VM template.
                              type: string
                            version:
                              description: The version.
                              maxLength: 128
                              pattern: >-
                                ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                              type: string
                            wording:
                              description: The values in that text, with which the console says it in another language.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - cause
                          - image
                          - version
                          type: object
                        goal:
                          description: The version at the end of the whole path.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        held:
                          description: True until the group is done and its holds are lifted.
                          type: boolean
                        inPlace:
                          description: Present if the roll keeps the nodes.
                          nullable: true
                          properties:
                            direct:
                              default: false
                              description: >-
                                Whether Refit pauses the control plane and updates its Machines itself, since
                                the hooks would replace them.
                              type: boolean
                            pace:
                              default: {}
                              description: The user's settings, while Refit keeps the surge at 0.
                              properties:
                                maxSurge:
                                  description: How many Machines may be added ahead.
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                                maxUnavailable:
                                  description: How many may be out of service.
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        maxUnavailable:
                          description: >-
                            The user's maxUnavailable, while Refit keeps it at its least for the first new
                            node.
                          nullable: true
                          x-kubernetes-int-or-string: true
                        outage:
                          description: The last time that the cluster could not be read during the roll.
                          nullable: true
                          properties:
                            ended:
                              description: When the cluster answered again. Time limits count from then.
                              format: date-time
                              nullable: true
                              type: string
                          type: object
                        restarted:
                          description: >-
                            The last change of the ClusterUpgrade during the roll, from which its deadline
                            counts.
                          nullable: true
                          properties:
                            at:
                              description: When Refit saw it.
                              format: date-time
                              type: string
                            generation:
                              description: The ClusterUpgrade's generation.
                              format: int64
                              type: integer
                          required:
                          - at
                          - generation
                          type: object
                        returns:
                          description: Whether it takes the group back to the patch or image that it ran before.
                          type: boolean
                        reverts:
                          default: 0
                          description: How often Refit has patched again after someone put the group back.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        skipsSkewCheck:
                          description: >-
                            Whether Refit has told Cluster API to skip its KubeadmVersionSkew check for
                            this roll.
                          type: boolean
                        started:
                          description: When the roll began.
                          format: date-time
                          type: string
                        to:
                          description: What Refit gave it.
                          properties:
                            image:
                              description: The VM template in it. Empty after a step that kept the machine template.
                              type: string
                            machineTemplate:
                              description: The InfraMachineTemplate's name.
                              type: string
                            version:
                              description: The Kubernetes version.
                              maxLength: 128
                              pattern: >-
                                ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                              type: string
                          required:
                          - image
                          - machineTemplate
                          - version
                          type: object
                      required:
                      - from
                      - generation
                      - goal
                      - held
                      - started
                      - to
                      type: object
                    template:
                      description: The VM template from which it creates nodes.
                      nullable: true
                      type: string
                    upToDate:
                      description: How many are available with the group's version and template.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    version:
                      description: The version in the group's spec.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                  required:
                  - name
                  - replicas
                  - role
                  - upToDate
                  - version
                  type: object
                type: array
              history:
                description: >-
                  A copy of the Cluster's refit.dev/history annotation, in case a tool replaces
                  the Cluster.
                nullable: true
                properties:
                  highest:
                    description: The highest minor that the control plane has run.
                    maxLength: 128
                    nullable: true
                    pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                    type: string
                  steps:
                    description: The latest steps, oldest first.
                    items:
                      properties:
                        adopted:
                          description: Whether someone else started it, and Refit only held it.
                          type: boolean
                        cause:
                          description: Why it was reverted.
                          nullable: true
                          type: string
                        ended:
                          description: When it ended.
                          format: date-time
                          type: string
                        from:
                          description: Its version before the step.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        group:
                          description: The group's name.
                          type: string
                        machines:
                          description: The group's size.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        outcome:
                          description: How it ended.
                          enum:
                          - Upgraded
                          - Refreshed
                          - RolledBack
                          - Reverted
                          type: string
                        role:
                          description: The group's role.
                          enum:
                          - ControlPlane
                          - Worker
                          type: string
                        started:
                          description: When it began.
                          format: date-time
                          type: string
                        template:
                          description: The VM template that it used.
                          type: string
                        to:
                          description: The version that the step aimed at.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                      required:
                      - ended
                      - from
                      - group
                      - machines
                      - outcome
                      - role
                      - started
                      - template
                      - to
                      type: object
                    type: array
                type: object
              logbook:
                description: The same for its refit.dev/logbook annotation.
                nullable: true
                properties:
                  answered:
                    description: The last request for a backup that has been answered.
                    nullable: true
                    type: string
                  backups:
                    description: What the store had of the cluster after its last backup, oldest first.
                    items:
                      description: >-
                        A snapshot that has been stored and read back. The store has this beside it, as
                        NAME.json.
                      properties:
                        attempt:
                          description: A step that starts late has its backup taken again. This counts those, from 1.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        bytes:
                          description: The snapshot's size, without encryption.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        kubeVersion:
                          description: The control plane's version at the time.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        name:
                          description: The time, a random part, and a digest of the etcd's authority.
                          type: string
                        occasion:
                          description: The step or the request that it was taken for.
                          type: string
                        revision:
                          description: etcd's revision just before the snapshot.
                          format: int64
                          type: integer
                        sha256:
                          description: The SHA-256 of the same.
                          type: string
                        stored:
                          description: When it had been read back.
                          format: date-time
                          type: string
                        taken:
                          description: When it was begun.
                          format: date-time
                          type: string
                      required:
                      - attempt
                      - bytes
                      - kubeVersion
                      - name
                      - occasion
                      - revision
                      - sha256
                      - stored
                      - taken
                      type: object
                    type: array
                  entries:
                    description: The latest entries, oldest first.
                    items:
                      description: One run of a task, one move or one backup.
                      properties:
                        asked:
                          description: >-
                            A digest of what had been asked for. Once that changes, a failure is tried
                            again.
                          nullable: true
                          type: string
                        at:
                          description: A task's place in the upgrade.
                          enum:
                          - BeforeUpgrade
                          - BeforeStep
                          - AfterStep
                          - AfterUpgrade
                          - null
                          nullable: true
                          type: string
                        attempt:
                          description: Counts its runs for that occasion, from 1.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        cause:
                          description: Why it failed.
                          nullable: true
                          type: string
                        ended:
                          description: When it ended.
                          format: date-time
                          nullable: true
                          type: string
                        from:
                          description: >-
                            The add-on's version before the move, or else that of Kubernetes before the
                            occasion.
                          type: string
                        group:
                          description: The group of the step that it belongs to.
                          nullable: true
                          type: string
                        job:
                          description: A task's Job, as NAMESPACE/NAME.
                          nullable: true
                          type: string
                        kind:
                          description: What was done.
                          enum:
                          - Task
                          - AddOn
                          - Backup
                          - Step
                          type: string
                        name:
                          description: The task, the add-on or the backup.
                          type: string
                        occasion:
                          description: The id of its occasion.
                          type: string
                        started:
                          description: When it began.
                          format: date-time
                          type: string
                        state:
                          description: Where it stands.
                          enum:
                          - Running
                          - Done
                          - Failed
                          - Abandoned
                          - Pending
                          type: string
                        to:
                          description: The same, after it.
                          type: string
                      required:
                      - attempt
                      - kind
                      - name
                      - started
                      - state
                      type: object
                    type: array
                  open:
                    description: The upgrade and the steps whose tasks are not over.
                    items:
                      description: A whole upgrade, or one of its steps.
                      properties:
                        from:
                          description: The version before it.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        group:
                          description: The step's group. An upgrade has none.
                          nullable: true
                          type: string
                        id:
                          description: Tells it from any other.
                          type: string
                        lastRoll:
                          description: >-
                            A digest of the group's roll before the step. Another roll shows that the step
                            has begun.
                          nullable: true
                          type: string
                        outcome:
                          description: How it has ended.
                          enum:
                          - Succeeded
                          - Reverted
                          - RolledBack
                          - Aborted
                          - null
                          nullable: true
                          type: string
                        prepared:
                          description: Whether all that comes before a step from Git has been done.
                          type: boolean
                        to:
                          description: The version that it aims at.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                      required:
                      - from
                      - id
                      - to
                      type: object
                    type: array
                  serial:
                    default: 0
                    description: How many occasions there have been.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              newNodes:
                description: With spec.nodeAgent, the latest nodes of the running steps.
                items:
                  properties:
                    name:
                      description: The Node's name.
                      type: string
                    state:
                      description: >-
                        Held until the agent has configured it, and Released once it may replace an old
                        node.
                      enum:
                      - Held
                      - Configured
                      - Released
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              nodeChangesToApprove:
                description: >-
                  The changes of NodeConfigItems that nodes wait with, while any of them lacks
                  approval.
                items:
                  type: string
                type: array
              nodes:
                default:
                  desiredCount: 0
                  upToDateCount: 0
                description: How many nodes are at the target.
                properties:
                  desiredCount:
                    description: How many nodes the groups should have.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  upToDateCount:
                    description: How many of them run a kubelet of the target version.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - desiredCount
                - upToDateCount
                type: object
              notices:
                description: What the provider's receivers are told.
                nullable: true
                properties:
                  latest:
                    description: The latest notices, oldest first.
                    items:
                      properties:
                        at:
                          description: When it happened.
                          format: date-time
                          type: string
                        event:
                          description: What happened.
                          enum:
                          - Started
                          - WaitingForApproval
                          - Blocked
                          - Reverted
                          - Done
                          type: string
                        message:
                          description: The particulars.
                          type: string
                        serial:
                          description: Counts up from 1.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - at
                      - event
                      - message
                      - serial
                      type: object
                    type: array
                  told:
                    description: >-
                      A digest of each thing that has been told and still holds, so that it is not
                      told again.
                    items:
                      type: string
                    type: array
                  underWay:
                    description: The goal of the upgrade that has started and not ended.
                    nullable: true
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: A one-word summary. Refit never reads it back.
                enum:
                - Pending
                - Upgrading
                - Blocked
                - Suspended
                - Paused
                - UpToDate
                type: string
              progress:
                default: 0
                description: The percentage of the whole path's node replacements that are done.
                format: uint32
                minimum: 0.0
                type: integer
              record:
                description: The same for its refit.dev/record annotation.
                nullable: true
                properties:
                  attempts:
                    description: The latest attempts, oldest first.
                    items:
                      description: One group's try at one version and image. A step that is corrected has several.
                      properties:
                        adopted:
                          description: Whether someone else began it, so that Refit only held the rollout.
                          type: boolean
                        cause:
                          description: What spoke against it, even if it then went on.
                          nullable: true
                          type: string
                        ended:
                          description: When it ended.
                          format: date-time
                          nullable: true
                          type: string
                        from:
                          description: Its version before.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        group:
                          description: The group's name.
                          type: string
                        outcome:
                          description: How it ended.
                          enum:
                          - Running
                          - Done
                          - Corrected
                          - Reverted
                          - Abandoned
                          type: string
                        started:
                          description: When it began.
                          format: date-time
                          type: string
                        template:
                          description: The VM template.
                          type: string
                        to:
                          description: The version that it aimed at.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                      required:
                      - from
                      - group
                      - outcome
                      - started
                      - template
                      - to
                      type: object
                    type: array
                  changes:
                    description: The latest changes of the ClusterUpgrade, oldest first.
                    items:
                      description: A new value of one field.
                      properties:
                        action:
                          description: What it amounts to.
                          enum:
                          - Asked
                          - Approved
                          - Accepted
                          - Changed
                          - Removed
                          type: string
                        at:
                          description: When Refit saw it.
                          format: date-time
                          type: string
                        field:
                          description: The field of the spec, or the annotation.
                          type: string
                        unverifiedTool:
                          description: Where the user is not known, the name that the writing tool gave itself.
                          nullable: true
                          type: string
                        user:
                          description: Who wrote it, as the API server's admission has confirmed.
                          nullable: true
                          type: string
                        value:
                          description: Its value, an item to a line. Fields that may hold a secret have none.
                          items:
                            type: string
                          type: array
                      required:
                      - action
                      - at
                      - field
                      type: object
                    type: array
                  fields:
                    additionalProperties:
                      type: string
                    description: A digest of each field of the ClusterUpgrade, as it was last seen.
                    type: object
                  signatures:
                    description: A digest of each signature that has been seen. None counts twice.
                    items:
                      type: string
                    type: array
                type: object
              release:
                description: With spec.channel, the release that the cluster has been given.
                nullable: true
                properties:
                  arrived:
                    description: When the cluster was first up to date under it.
                    format: date-time
                    nullable: true
                    type: string
                  name:
                    description: The PlatformRelease's name.
                    type: string
                  version:
                    description: Its version.
                    maxLength: 128
                    pattern: >-
                      ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                    type: string
                required:
                - name
                - version
                type: object
              reportDue:
                description: >-
                  While work is under way, when the manager will have reported again. Once that
                  has passed, nothing is acting.
                format: date-time
                nullable: true
                type: string
              stage:
                description: Which kind of group is rolling.
                enum:
                - ControlPlaneUpdating
                - NodesUpdating
                - null
                nullable: true
                type: string
              steps:
                description: The whole path, in order.
                items:
                  description: One roll of one group.
                  properties:
                    approval:
                      description: The approval that it still lacks.
                      enum:
                      - Platform
                      - Cluster
                      - Group
                      - null
                      nullable: true
                      type: string
                    estimatedSeconds:
                      description: About how long what is left of it will take.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    from:
                      description: Its version before the step.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    group:
                      description: The group's name.
                      type: string
                    inPlace:
                      description: Whether the step keeps the nodes.
                      type: boolean
                    irreversible:
                      description: Why no rollback can undo it, if that is so.
                      nullable: true
                      type: string
                    machines:
                      description: How many nodes the step replaces.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    notBefore:
                      description: The opening of the maintenance window that the step has to wait for.
                      format: date-time
                      nullable: true
                      type: string
                    replaced:
                      default: 0
                      description: How many new nodes have passed their check.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    role:
                      description: The group's role.
                      enum:
                      - ControlPlane
                      - Worker
                      type: string
                    state:
                      default: Pending
                      description: Whether the step has started or finished.
                      enum:
                      - Pending
                      - Running
                      - Done
                      type: string
                    template:
                      description: The VM template of the new nodes. Empty if the group keeps its own.
                      type: string
                    to:
                      description: Its version after the step; the same for a template refresh.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                  required:
                  - from
                  - group
                  - machines
                  - role
                  - template
                  - to
                  type: object
                type: array
              supportedVersions:
                description: The minors for which the provider has a usable template.
                items:
                  maxLength: 128
                  pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                  type: string
                type: array
              targetVersion:
                description: The exact version that spec.version means.
                maxLength: 128
                nullable: true
                pattern: >-
                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                type: string
              unapproved:
                description: The steps that need approval.
                nullable: true
                properties:
                  groups:
                    description: What spec.approvedGroupSteps lacks.
                    items:
                      properties:
                        addOn:
                          description: Whether it is an add-on's move, with the chart's versions.
                          type: boolean
                        from:
                          description: Its version before the step.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        group:
                          description: The group's name, or the add-on's.
                          type: string
                        inPlace:
                          description: Whether the step keeps the nodes.
                          type: boolean
                        repeats:
                          description: >-
                            When the same step was last started. An approval that is older than that
                            attempt has been used.
                          format: date-time
                          nullable: true
                          type: string
                        template:
                          description: The VM template.
                          type: string
                        templateId:
                          description: >-
                            The template's id on the platform. If given, another image under the same name
                            needs approval again.
                          nullable: true
                          type: string
                        to:
                          description: Its version after the step.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                      required:
                      - from
                      - group
                      - template
                      - to
                      type: object
                    type: array
                  plan:
                    description: What spec.approvedPlan has to be.
                    items:
                      properties:
                        addOn:
                          description: Whether it is an add-on's move, with the chart's versions.
                          type: boolean
                        from:
                          description: Its version before the step.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                        group:
                          description: The group's name, or the add-on's.
                          type: string
                        inPlace:
                          description: Whether the step keeps the nodes.
                          type: boolean
                        repeats:
                          description: >-
                            When the same step was last started. An approval that is older than that
                            attempt has been used.
                          format: date-time
                          nullable: true
                          type: string
                        template:
                          description: The VM template.
                          type: string
                        templateId:
                          description: >-
                            The template's id on the platform. If given, another image under the same name
                            needs approval again.
                          nullable: true
                          type: string
                        to:
                          description: Its version after the step.
                          maxLength: 128
                          pattern: >-
                            ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                          type: string
                      required:
                      - from
                      - group
                      - template
                      - to
                      type: object
                    type: array
                type: object
              waiting:
                description: What the upgrade waits for.
                nullable: true
                properties:
                  message:
                    description: The cause.
                    type: string
                  reason:
                    description: A stable name for the kind of wait.
                    type: string
                  since:
                    description: When the wait began, if that is known.
                    format: date-time
                    nullable: true
                    type: string
                  subject:
                    description: The Machine, group or provider waited for.
                    type: string
                required:
                - message
                - reason
                - subject
                type: object
            type: object
        required:
        - spec
        title: ClusterUpgrade
        type: object
    selectableFields:
    - jsonPath: .spec.clusterName
    - jsonPath: .spec.channel
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: platformreleases.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: PlatformRelease
    plural: platformreleases
    singular: platformrelease
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.channels
      name: Channels
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A version of the platform, with the Kubernetes versions that it supports.
        properties:
          spec:
            description: >-
              A version of the platform, and how it reaches the clusters that follow its
              channels.
            properties:
              addOns:
                description: >-
                  The add-ons' versions that come with it. A cluster that does not have an add-on
                  is left without.
                items:
                  properties:
                    deadlineSeconds:
                      description: How long a move may take. Default 900.
                      format: uint32
                      maximum: 604800.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    helmChartProxy:
                      description: The HelmChartProxy that installs it, in the cluster's namespace.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    helmRelease:
                      description: The Flux HelmRelease that installs it.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: "Its namespace: the cluster's own, or any in the workload cluster."
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    name:
                      description: >-
                        Names the add-on in status. Without a reference, it is also the name of its
                        chart or its release.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    versions:
                      additionalProperties:
                        maxLength: 128
                        pattern: >-
                          ^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                        type: string
                      description: By minor of Kubernetes ("1.35", in quotes), the chart's version.
                      maxProperties: 32
                      type: object
                    when:
                      description: >-
                        Whether it moves before or after the control plane reaches a minor. The default
                        follows its makers' ranges.
                      enum:
                      - BeforeControlPlane
                      - AfterControlPlane
                      - null
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give helmRelease or helmChartProxy, not both
                    rule: "!has(self.helmRelease) || !has(self.helmChartProxy)"
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
                - message: add-ons need different names
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              approval:
                default: Automatic
                description: With Manual, it reaches no cluster until `approved` is true.
                enum:
                - Automatic
                - Manual
                type: string
              approved:
                description: "`refit approve --release` writes this."
                type: boolean
              automaticVersion:
                description: "The supported minor that `version: Automatic` means."
                maxLength: 128
                pattern: ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$
                type: string
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
              channels:
                description: The channels that offer it. A ClusterUpgrade follows one by its spec.channel.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              disregard:
                description: Clusters, as namespace/name, that the release neither waits nor halts for.
                items:
                  type: string
                maxItems: 1000
                type: array
              images:
                description: >-
                  The templates that Refit makes for it, on each provider whose clusters follow
                  it, before the first wave.
                items:
                  properties:
                    build:
                      description: As in a NodeImage.
                      nullable: true
                      properties:
                        agentService:
                          description: Start the agent at boot, for clusters that do not run it as a DaemonSet.
                          type: boolean
                        base:
                          description: The name, path or id of a template that has cloud-init, and curl or wget.
                          maxLength: 512
                          minLength: 1
                          type: string
                        commands:
                          description: >-
                            Shell commands that run first, as root, such as one that names a package
                            mirror. They must hold no secret.
                          items:
                            maxLength: 8192
                            type: string
                          maxItems: 32
                          type: array
                        imageArchives:
                          description: Archives of container images to import. With any, nothing is pulled.
                          items:
                            properties:
                              sha256:
                                description: Of the file, in hexadecimal.
                                maxLength: 64
                                pattern: ^[0-9a-fA-F]{64}$
                                type: string
                              url:
                                description: An http or https URL without a login.
                                maxLength: 4096
                                pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                                type: string
                            required:
                            - sha256
                            - url
                            type: object
                          maxItems: 32
                          type: array
                        imageRepository:
                          description: The clusters' imageRepository, if it is not kubeadm's.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                        machine:
                          default: {}
                          description: The VM, where the base's and the provider's own settings will not do.
                          properties:
                            diskGiB:
                              description: The size of the boot disk.
                              format: uint32
                              maximum: 1048576.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            memoryMiB:
                              description: Memory.
                              format: uint32
                              maximum: 67108864.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            networks:
                              description: As in a RefitMachine. Pools are in the provider's namespace.
                              items:
                                properties:
                                  addressesFromPools:
                                    description: >-
                                      Cluster API IPAM pools, each of which gives one static address. Absent leaves
                                      it to the platform.
                                    items:
                                      properties:
                                        apiGroup:
                                          description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                          type: string
                                        kind:
                                          description: The pool's kind, such as InClusterIPPool.
                                          type: string
                                        name:
                                          description: The pool's name.
                                          type: string
                                      required:
                                      - apiGroup
                                      - kind
                                      - name
                                      type: object
                                    maxItems: 8
                                    type: array
                                  name:
                                    description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                                    nullable: true
                                    type: string
                                  nameservers:
                                    description: DNS servers, for use with static addresses.
                                    items:
                                      format: ip
                                      type: string
                                    type: array
                                type: object
                              maxItems: 10
                              type: array
                            numCPUs:
                              description: Virtual CPUs.
                              format: uint32
                              maximum: 4096.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            options:
                              description: Settings of the driver, as in a RefitMachine.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            zone:
                              description: The zone, on platforms that have zones.
                              nullable: true
                              type: string
                          type: object
                        source:
                          description: |-
                            Where kubeadm and the kubelet come from. The default is the provider's source of the version, or else the
                            Kubernetes project's public packages.
                          nullable: true
                          properties:
                            binaries:
                              description: Plain programs, each with a checksum.
                              nullable: true
                              properties:
                                location:
                                  description: |-
                                    The folder that holds the files kubeadm, kubelet and kubectl: an http or https URL without a login, or an
                                    absolute path on the host.
                                  maxLength: 2048
                                  pattern: ^(https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?|/[^\x00-\x1f\x7f]*)$
                                  type: string
                                sha256:
                                  description: The SHA-256 of each file, in hexadecimal.
                                  properties:
                                    kubeadm:
                                      description: Of kubeadm.
                                      maxLength: 64
                                      pattern: ^[0-9a-fA-F]{64}$
                                      type: string
                                    kubectl:
                                      description: Of kubectl.
                                      maxLength: 64
                                      pattern: ^[0-9a-fA-F]{64}$
                                      type: string
                                    kubelet:
                                      description: Of the kubelet.
                                      maxLength: 64
                                      pattern: ^[0-9a-fA-F]{64}$
                                      type: string
                                  required:
                                  - kubeadm
                                  - kubectl
                                  - kubelet
                                  type: object
                              required:
                              - location
                              - sha256
                              type: object
                            packages:
                              description: "deb or rpm packages. `packages: {}` is the Kubernetes project's public repositories."
                              nullable: true
                              properties:
                                key:
                                  description: >-
                                    The public key that signs the repository, ASCII-armoured. By default the
                                    repository's own is fetched.
                                  maxLength: 65536
                                  minLength: 1
                                  nullable: true
                                  type: string
                                mirror:
                                  description: "The URL of a copy of this minor's repositories: the folder that holds deb/ and rpm/."
                                  maxLength: 2000
                                  nullable: true
                                  pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                                  type: string
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give either binaries or packages
                            rule: has(self.binaries) != has(self.packages)
                      required:
                      - base
                      type: object
                    flavor:
                      description: Only groups that ask for this flavor take it.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    import:
                      description: As in a NodeImage.
                      nullable: true
                      properties:
                        caBundle:
                          description: More authorities to trust for the URL, in PEM.
                          maxLength: 65536
                          nullable: true
                          type: string
                        file:
                          description: The name of a file that `refit image import` uploads.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                        options:
                          description: "Settings of the driver: a placement on vSphere, the image's properties on OpenStack."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        sha256:
                          description: Of the whole file, in hexadecimal.
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        url:
                          description: An OVA for vSphere; otherwise a qcow2 or raw disk. The manager fetches it.
                          maxLength: 4096
                          nullable: true
                          pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                          type: string
                      required:
                      - sha256
                      type: object
                      x-kubernetes-validations:
                      - message: give either url or file
                        rule: has(self.url) != has(self.file)
                    kubeVersion:
                      description: One of the release's Kubernetes versions.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    providerRef:
                      description: It is only for this provider.
                      nullable: true
                      properties:
                        name:
                          description: The InfrastructureProvider's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: Its namespace, if it is not this object's.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    providerType:
                      description: It is only for providers of this type, such as vsphere.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - kubeVersion
                  type: object
                  x-kubernetes-validations:
                  - message: give either import or build
                    rule: has(self.__import__) != has(self.build)
                  - message: a release imports from a url
                    rule: "!has(self.__import__) || has(self.__import__.url)"
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
              kubernetesVersions:
                description: The supported minors, each by its one patch.
                items:
                  maxLength: 128
                  pattern: >-
                    ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                  type: string
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
              maxConcurrentClusters:
                description: How many clusters may upgrade at once. Default 5.
                format: uint32
                maximum: 10000.0
                minimum: 1.0
                nullable: true
                type: integer
              suspend:
                default: false
                description: While true, it reaches no further cluster.
                type: boolean
              templates:
                description: >-
                  The VM templates that come with it. For its clusters they take the place of the
                  map's entries.
                items:
                  properties:
                    flavor:
                      description: Only groups that ask for this flavor take it.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    kubeVersion:
                      description: One of the release's Kubernetes versions.
                      maxLength: 128
                      pattern: >-
                        ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                      type: string
                    providerRef:
                      description: >-
                        The one provider that it is for. Without it, it is for each that has no entry
                        of its own.
                      nullable: true
                      properties:
                        name:
                          description: The InfrastructureProvider's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: Its namespace, if it is not this object's.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    template:
                      description: The template's name, path or id on the platform.
                      maxLength: 512
                      minLength: 1
                      type: string
                  required:
                  - kubeVersion
                  - template
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
              version:
                description: >-
                  The platform's own version. In each channel, only the highest approved release
                  spreads.
                maxLength: 128
                pattern: >-
                  ^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$
                type: string
                x-kubernetes-validations:
                - message: "cannot change: make a new release"
                  rule: self == oldSelf
              waves:
                description: >-
                  A cluster is in the first wave that selects it. Those that none selects come
                  last, as the wave `rest`.
                items:
                  properties:
                    maxConcurrentClusters:
                      description: The wave's own limit, in place of the release's.
                      format: uint32
                      maximum: 10000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    name:
                      description: The wave's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    selector:
                      description: Selects by the labels of ClusterUpgrades. Empty selects all.
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    soakSeconds:
                      default: 0
                      description: How long its clusters must have run the release before the next wave starts.
                      format: uint32
                      maximum: 31536000.0
                      minimum: 0.0
                      type: integer
                  required:
                  - name
                  - selector
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
            required:
            - automaticVersion
            - channels
            - kubernetesVersions
            - version
            type: object
            x-kubernetes-validations:
            - message: "templates cannot change: make a new release"
              rule: has(self.templates) == has(oldSelf.templates)
            - message: "addOns cannot change: make a new release"
              rule: has(self.addOns) == has(oldSelf.addOns)
            - message: "images cannot change: make a new release"
              rule: has(self.images) == has(oldSelf.images)
          status:
            default:
              observedGeneration: -1
            description: How far the release has spread.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: A one-word summary. Refit never reads it back.
                enum:
                - Pending
                - Spreading
                - Soaking
                - Halted
                - Suspended
                - Complete
                - Superseded
                type: string
              waves:
                description: Each wave, in order.
                items:
                  properties:
                    clusters:
                      description: How many clusters are in it, disregarded ones aside.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    done:
                      description: How many have arrived.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    failed:
                      description: "Those that halt the release, as namespace/name: the first 20."
                      items:
                        type: string
                      type: array
                    name:
                      description: The wave's name.
                      type: string
                    setAside:
                      default: 0
                      description: >-
                        How many are not waited for, since they are blocked by a fault of their own, or
                        were aborted.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    upgrading:
                      description: How many of them have been given the release and do not run it yet.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - clusters
                  - done
                  - name
                  - upgrading
                  type: object
                type: array
            type: object
        required:
        - spec
        title: PlatformRelease
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: sparevms.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: SpareVM
    plural: sparevms
    singular: sparevm
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.machine.template
      name: Template
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A VM that Refit clones ahead of an upgrade step. Refit creates and deletes
          these itself.
        properties:
          spec:
            description: >-
              A powered-off clone with no bootstrap data, until one RefitMachine takes it
              over.
            properties:
              claimedBy:
                description: The RefitMachine that takes it.
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              clusterName:
                description: The Cluster, in this namespace.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: cannot change
                  rule: self == oldSelf
              group:
                description: The group that it is meant for.
                type: string
              image:
                description: >-
                  The image's id on the platform, so that a spare goes when another image takes
                  the name.
                nullable: true
                type: string
              machine:
                description: Only a RefitMachine with just this spec takes it.
                properties:
                  dataDisks:
                    description: Empty disks beside the boot disk, which are deleted with the VM.
                    items:
                      properties:
                        sizeGiB:
                          description: Its size.
                          format: uint32
                          maximum: 1048576.0
                          minimum: 1.0
                          type: integer
                      required:
                      - sizeGiB
                      type: object
                    maxItems: 8
                    type: array
                  diskGiB:
                    description: The size of the boot disk. Absent keeps the template's.
                    format: uint32
                    maximum: 1048576.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  memoryMiB:
                    description: Memory. Absent keeps the template's or the flavor's.
                    format: uint32
                    maximum: 67108864.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  networks:
                    description: One entry per interface. Absent gives one interface on the provider's network.
                    items:
                      properties:
                        addressesFromPools:
                          description: >-
                            Cluster API IPAM pools, each of which gives one static address. Absent leaves
                            it to the platform.
                          items:
                            properties:
                              apiGroup:
                                description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                type: string
                              kind:
                                description: The pool's kind, such as InClusterIPPool.
                                type: string
                              name:
                                description: The pool's name.
                                type: string
                            required:
                            - apiGroup
                            - kind
                            - name
                            type: object
                          maxItems: 8
                          type: array
                        name:
                          description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                          nullable: true
                          type: string
                        nameservers:
                          description: DNS servers, for use with static addresses.
                          items:
                            format: ip
                            type: string
                          type: array
                      type: object
                    maxItems: 10
                    type: array
                  numCPUs:
                    description: Virtual CPUs. Absent keeps the template's or the flavor's.
                    format: uint32
                    maximum: 4096.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  options:
                    description: Settings of the driver, such as cloneMode or flavor. An unknown key is refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  providerID:
                    description: Set by Refit once the VM runs.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                  template:
                    description: >-
                      The name, path or id of the VM template on the platform. Only bare hosts need
                      none.
                    maxLength: 512
                    minLength: 1
                    type: string
                type: object
              zone:
                description: Its failure domain.
                nullable: true
                type: string
            required:
            - clusterName
            - group
            - machine
            type: object
          status:
            description: Whether the clone is done.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: SpareVM
        type: object
        x-kubernetes-validations:
        - message: a spare is claimed only once
          rule: "!has(oldSelf.spec.claimedBy) || (has(self.spec.claimedBy) && self.spec.claimedBy == oldSelf.spec.claimedBy)"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: refitclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - refit
    - cluster-api
    kind: RefitCluster
    plural: refitclusters
    singular: refitcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providerRef.name
      name: Provider
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Endpoint
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Where a cluster's VMs run and how its API server is reached.
        properties:
          spec:
            description: Where a cluster's VMs run and how its API server is reached.
            properties:
              controlPlaneEndpoint:
                description: >-
                  The virtual address or load balancer in front of the API servers, unless the
                  Cluster has it.
                nullable: true
                properties:
                  host:
                    description: A host name or address.
                    maxLength: 512
                    minLength: 1
                    type: string
                  port:
                    description: Usually 6443.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - host
                - port
                type: object
              failureDomains:
                description: The zones over which Machines can be spread.
                items:
                  properties:
                    controlPlane:
                      default: true
                      description: Whether control plane Machines may be placed here.
                      type: boolean
                    name:
                      description: The domain's name, which is the zone on platforms that have zones.
                      maxLength: 256
                      minLength: 1
                      type: string
                    options:
                      description: Driver options that override the machine's own, such as resourcePool.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              providerRef:
                description: The InfrastructureProvider on which new VMs are created.
                properties:
                  name:
                    description: The InfrastructureProvider's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace, if it is not this object's.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
            required:
            - providerRef
            type: object
          status:
            description: The cluster's infrastructure, as Cluster API reads it.
            nullable: true
            properties:
              conditions:
                description: Ready and Paused, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failureDomains:
                description: The failure domains of the spec.
                items:
                  properties:
                    controlPlane:
                      default: true
                      description: Whether control plane Machines may be placed here.
                      type: boolean
                    name:
                      description: The domain's name, which is the zone on platforms that have zones.
                      maxLength: 256
                      minLength: 1
                      type: string
                    options:
                      description: Driver options that override the machine's own, such as resourcePool.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                type: array
              initialization:
                default:
                  provisioned: false
                description: Whether Machines can be created.
                properties:
                  provisioned:
                    default: false
                    description: Turns true once, and stays so.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: RefitCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: refitclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - refit
    - cluster-api
    kind: RefitClusterTemplate
    plural: refitclustertemplates
    singular: refitclustertemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.providerRef.name
      name: Provider
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The RefitCluster that a ClusterClass creates.
        properties:
          spec:
            description: The RefitCluster that a ClusterClass creates.
            properties:
              template:
                description: What each RefitCluster starts from.
                properties:
                  metadata:
                    description: Labels and annotations for the object.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for the object.
                        type: object
                    type: object
                  spec:
                    description: The object's spec.
                    properties:
                      controlPlaneEndpoint:
                        description: >-
                          The virtual address or load balancer in front of the API servers, unless the
                          Cluster has it.
                        nullable: true
                        properties:
                          host:
                            description: A host name or address.
                            maxLength: 512
                            minLength: 1
                            type: string
                          port:
                            description: Usually 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        required:
                        - host
                        - port
                        type: object
                      failureDomains:
                        description: The zones over which Machines can be spread.
                        items:
                          properties:
                            controlPlane:
                              default: true
                              description: Whether control plane Machines may be placed here.
                              type: boolean
                            name:
                              description: The domain's name, which is the zone on platforms that have zones.
                              maxLength: 256
                              minLength: 1
                              type: string
                            options:
                              description: Driver options that override the machine's own, such as resourcePool.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                        x-kubernetes-validations:
                        - message: names must be unique
                          rule: self.all(a, self.exists_one(b, a.name == b.name))
                      providerRef:
                        description: The InfrastructureProvider on which new VMs are created.
                        properties:
                          name:
                            description: The InfrastructureProvider's name.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          namespace:
                            description: Its namespace, if it is not this object's.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - providerRef
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: RefitClusterTemplate
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: refitmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - refit
    - cluster-api
    kind: RefitMachine
    plural: refitmachines
    singular: refitmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template
      name: Template
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.vmName
      name: VM
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The VM behind one Cluster API Machine.
        properties:
          spec:
            description: One VM. Its settings are read once, when the VM is created.
            properties:
              dataDisks:
                description: Empty disks beside the boot disk, which are deleted with the VM.
                items:
                  properties:
                    sizeGiB:
                      description: Its size.
                      format: uint32
                      maximum: 1048576.0
                      minimum: 1.0
                      type: integer
                  required:
                  - sizeGiB
                  type: object
                maxItems: 8
                type: array
              diskGiB:
                description: The size of the boot disk. Absent keeps the template's.
                format: uint32
                maximum: 1048576.0
                minimum: 1.0
                nullable: true
                type: integer
              memoryMiB:
                description: Memory. Absent keeps the template's or the flavor's.
                format: uint32
                maximum: 67108864.0
                minimum: 1.0
                nullable: true
                type: integer
              networks:
                description: One entry per interface. Absent gives one interface on the provider's network.
                items:
                  properties:
                    addressesFromPools:
                      description: >-
                        Cluster API IPAM pools, each of which gives one static address. Absent leaves
                        it to the platform.
                      items:
                        properties:
                          apiGroup:
                            description: The pool's API group, such as ipam.cluster.x-k8s.io.
                            type: string
                          kind:
                            description: The pool's kind, such as InClusterIPPool.
                            type: string
                          name:
                            description: The pool's name.
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      maxItems: 8
                      type: array
                    name:
                      description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                      nullable: true
                      type: string
                    nameservers:
                      description: DNS servers, for use with static addresses.
                      items:
                        format: ip
                        type: string
                      type: array
                  type: object
                maxItems: 10
                type: array
              numCPUs:
                description: Virtual CPUs. Absent keeps the template's or the flavor's.
                format: uint32
                maximum: 4096.0
                minimum: 1.0
                nullable: true
                type: integer
              options:
                description: Settings of the driver, such as cloneMode or flavor. An unknown key is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              providerID:
                description: Set by Refit once the VM runs.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              template:
                description: >-
                  The name, path or id of the VM template on the platform. Only bare hosts need
                  none.
                maxLength: 512
                minLength: 1
                type: string
            type: object
          status:
            description: The VM, as the platform last showed it.
            nullable: true
            properties:
              addresses:
                description: The VM's host name and addresses.
                items:
                  properties:
                    address:
                      description: The name or address.
                      type: string
                    type:
                      description: What sort of address it is.
                      enum:
                      - Hostname
                      - InternalIP
                      - ExternalIP
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
              conditions:
                description: Ready and Paused, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failureDomain:
                description: The failure domain in which the VM was placed.
                nullable: true
                type: string
              initialization:
                default:
                  provisioned: false
                description: Whether the VM has started.
                properties:
                  provisioned:
                    default: false
                    description: Turns true once, and stays so.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              vmName:
                description: The VM's name on the platform, which is also its host name.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: RefitMachine
        type: object
        x-kubernetes-validations:
        - message: spec.providerID cannot change once set
          rule: "!has(oldSelf.spec.providerID) || (has(self.spec.providerID) && self.spec.providerID == oldSelf.spec.providerID)"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: refitmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - refit
    - cluster-api
    kind: RefitMachineTemplate
    plural: refitmachinetemplates
    singular: refitmachinetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.template
      name: Template
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "The RefitMachines of a node group. Its spec is immutable: make a new one to change it."
        properties:
          spec:
            description: The RefitMachines of a node group.
            properties:
              template:
                description: What each RefitMachine starts from.
                properties:
                  metadata:
                    description: Labels and annotations for the object.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for the object.
                        type: object
                    type: object
                  spec:
                    description: The object's spec.
                    properties:
                      dataDisks:
                        description: Empty disks beside the boot disk, which are deleted with the VM.
                        items:
                          properties:
                            sizeGiB:
                              description: Its size.
                              format: uint32
                              maximum: 1048576.0
                              minimum: 1.0
                              type: integer
                          required:
                          - sizeGiB
                          type: object
                        maxItems: 8
                        type: array
                      diskGiB:
                        description: The size of the boot disk. Absent keeps the template's.
                        format: uint32
                        maximum: 1048576.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      memoryMiB:
                        description: Memory. Absent keeps the template's or the flavor's.
                        format: uint32
                        maximum: 67108864.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      networks:
                        description: One entry per interface. Absent gives one interface on the provider's network.
                        items:
                          properties:
                            addressesFromPools:
                              description: >-
                                Cluster API IPAM pools, each of which gives one static address. Absent leaves
                                it to the platform.
                              items:
                                properties:
                                  apiGroup:
                                    description: The pool's API group, such as ipam.cluster.x-k8s.io.
                                    type: string
                                  kind:
                                    description: The pool's kind, such as InClusterIPPool.
                                    type: string
                                  name:
                                    description: The pool's name.
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              maxItems: 8
                              type: array
                            name:
                              description: The network, port group, vNIC profile or subnet. Absent takes the provider's.
                              nullable: true
                              type: string
                            nameservers:
                              description: DNS servers, for use with static addresses.
                              items:
                                format: ip
                                type: string
                              type: array
                          type: object
                        maxItems: 10
                        type: array
                      numCPUs:
                        description: Virtual CPUs. Absent keeps the template's or the flavor's.
                        format: uint32
                        maximum: 4096.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      options:
                        description: Settings of the driver, such as cloneMode or flavor. An unknown key is refused.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      providerID:
                        description: Set by Refit once the VM runs.
                        maxLength: 512
                        minLength: 1
                        nullable: true
                        type: string
                      template:
                        description: >-
                          The name, path or id of the VM template on the platform. Only bare hosts need
                          none.
                        maxLength: 512
                        minLength: 1
                        type: string
                    type: object
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: a template cannot hold a providerID
                  rule: "!has(self.spec.providerID)"
            required:
            - template
            type: object
        required:
        - spec
        title: RefitMachineTemplate
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: nodeconfigitems.node.shturval.tech
spec:
  group: node.shturval.tech
  names:
    categories:
    - refit
    kind: NodeConfigItem
    plural: nodeconfigitems
    shortNames:
    - nci
    singular: nodeconfigitem
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.applied
      name: Applied
      type: integer
    - jsonPath: .status.planned
      name: Planned
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .spec.nodeconfigselector
      name: Selector
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: Settings for the nodes that a selector matches. Deleting it reverts nothing.
        properties:
          spec:
            description: Settings for the nodes that the selector matches.
            properties:
              certificates:
                description: Certificate authorities that the host trusts.
                items:
                  properties:
                    content:
                      description: The certificate, as PEM.
                      maxLength: 262144
                      nullable: true
                      pattern: -----BEGIN CERTIFICATE-----
                      type: string
                    exist:
                      default: true
                      description: Whether the host trusts it. False removes it.
                      type: boolean
                    fingerprint:
                      description: >-
                        The certificate's SHA-256 fingerprint, in hex. Without it, the host must
                        already trust the server at url.
                      maxLength: 95
                      nullable: true
                      pattern: ^[0-9a-fA-F]{2}(:?[0-9a-fA-F]{2}){31}$
                      type: string
                    name:
                      description: The name under which it is stored, with or without `.crt`.
                      maxLength: 128
                      pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                      type: string
                    url:
                      description: "Where to fetch it: `https://host[:port][/path]`, or `host[:port]`. The port is 443 by default."
                      maxLength: 2048
                      nullable: true
                      pattern: >-
                        ^(https://)?([a-zA-Z0-9][-.a-zA-Z0-9]*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[!-~]*)?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give either url or content
                    rule: "!self.exist || has(self.url) != has(self.content)"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              files:
                description: Files and directories.
                items:
                  properties:
                    content:
                      description: >-
                        The text of a file. Every node's agent can read it; for a secret use
                        contentFrom.
                      maxLength: 262144
                      nullable: true
                      type: string
                    contentFrom:
                      description: Takes the text from a Secret.
                      nullable: true
                      properties:
                        key:
                          description: The key in its data.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    group:
                      description: The group's name or number.
                      maxLength: 32
                      nullable: true
                      pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                      type: string
                    mode:
                      description: "Permissions in octal, in quotes: \"0644\"."
                      nullable: true
                      pattern: ^0?[0-7]?[0-7]{3}$
                      type: string
                    owner:
                      description: The owner's name or number.
                      maxLength: 32
                      nullable: true
                      pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                      type: string
                    path:
                      description: An absolute path, without `.` or `..` parts.
                      maxLength: 4096
                      pattern: ^(/(\.?[^/.\x00-\x1f\x7f]|\.\.[^/\x00-\x1f\x7f])[^/\x00-\x1f\x7f]*)+/?$
                      type: string
                    state:
                      description: absent removes the file, or the directory if it is empty.
                      enum:
                      - present
                      - absent
                      - Present
                      - Absent
                      type: string
                    type:
                      default: file
                      description: file or directory.
                      enum:
                      - file
                      - directory
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: give content or contentFrom, not both
                    rule: "!(has(self.content) && has(self.contentFrom))"
                  - message: a directory has no content
                    rule: >-
                      self.type != 'directory' || !(has(self.contentFrom) || has(self.content) &&
                      self.content != '')
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              kernelarguments:
                description: Kernel arguments, and variables of /etc/default/grub. A change reboots the node.
                items:
                  properties:
                    arguments:
                      description: "In place of value, for GRUB_CMDLINE_LINUX: single arguments to add or remove. The others stay."
                      items:
                        properties:
                          name:
                            description: The argument's name, such as transparent_hugepage.
                            maxLength: 128
                            pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                            type: string
                          state:
                            description: present or absent.
                            enum:
                            - present
                            - absent
                            - Present
                            - Absent
                            type: string
                          value:
                            description: >-
                              What follows the equals sign. An absent argument without it goes whatever its
                              value.
                            maxLength: 1024
                            nullable: true
                            pattern: ^[-+,./:=@_a-zA-Z0-9]*$
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                    exist:
                      default: true
                      description: False removes the variable.
                      type: boolean
                    param:
                      description: A variable of /etc/default/grub, such as GRUB_CMDLINE_LINUX.
                      maxLength: 128
                      pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                      type: string
                    value:
                      default: ""
                      description: Its whole value, taken literally.
                      maxLength: 4096
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                  required:
                  - param
                  type: object
                  x-kubernetes-validations:
                  - message: "arguments are for GRUB_CMDLINE_LINUX, without value or exist: false"
                    rule: "!has(self.arguments) || self.param == 'GRUB_CMDLINE_LINUX' && self.value == '' && self.exist"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - param
                x-kubernetes-list-type: map
              kernelmodules:
                description: Kernel modules.
                items:
                  properties:
                    autoload:
                      description: Whether it is loaded, now and at boot.
                      nullable: true
                      type: boolean
                    blacklist:
                      description: Whether it is blacklisted.
                      nullable: true
                      type: boolean
                    name:
                      description: The module's name.
                      maxLength: 64
                      pattern: ^[a-zA-Z0-9_][-a-zA-Z0-9_]*$
                      type: string
                    options:
                      description: Its options, each `name` or `name=value`.
                      items:
                        maxLength: 1024
                        pattern: ^[a-zA-Z0-9_][-.a-zA-Z0-9_]*(=[!-\[\]-~]*)?$
                        type: string
                      maxItems: 64
                      type: array
                    optionsfile:
                      description: The name of the file in /etc/modprobe.d that holds its options.
                      maxLength: 128
                      nullable: true
                      pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a blacklisted module cannot have autoload
                    rule: "!(has(self.blacklist) && self.blacklist && has(self.autoload) && self.autoload)"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubeapi:
                description: The API server of a control plane node.
                nullable: true
                properties:
                  absent:
                    description: "Entries to take out of the server's flags: featureGates.NAME or admissionplugins.NAME."
                    items:
                      maxLength: 256
                      pattern: ^(featureGates|admissionplugins)\.[a-zA-Z0-9][-_a-zA-Z0-9]*$
                      type: string
                    maxItems: 256
                    type: array
                  admissionplugins:
                    additionalProperties:
                      type: boolean
                    description: Admission plugins, on or off. Others keep their default.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  audit:
                    description: The audit log.
                    nullable: true
                    properties:
                      maxage:
                        description: For how many days they are kept.
                        format: uint32
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      maxbackup:
                        description: How many old logs are kept; 0 keeps all.
                        format: uint32
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      maxsize:
                        description: The size in megabytes at which the log is rotated.
                        format: uint32
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      policy:
                        description: "The audit Policy: YAML, in base64."
                        maxLength: 262144
                        nullable: true
                        pattern: ^([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{4}|[a-zA-Z0-9+/]{3}=|[a-zA-Z0-9+/]{2}==)$
                        type: string
                    type: object
                  encryption:
                    description: Encryption of Secrets at rest.
                    nullable: true
                    properties:
                      config:
                        description: "The EncryptionConfiguration: YAML, in base64. It is secret."
                        maxLength: 262144
                        nullable: true
                        pattern: ^([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{4}|[a-zA-Z0-9+/]{3}=|[a-zA-Z0-9+/]{2}==)$
                        type: string
                      configFrom:
                        description: Takes it from a Secret, which holds the YAML itself.
                        nullable: true
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give either config or configFrom
                      rule: has(self.config) != has(self.configFrom)
                  featureGates:
                    additionalProperties:
                      type: boolean
                    description: Feature gates, on or off.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  oidc:
                    description: Login through an OpenID Connect provider.
                    nullable: true
                    properties:
                      cafile:
                        description: "The provider's CA certificate: PEM, in base64."
                        maxLength: 262144
                        nullable: true
                        pattern: ^([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{4}|[a-zA-Z0-9+/]{3}=|[a-zA-Z0-9+/]{2}==)$
                        type: string
                      clientid:
                        description: The client for which tokens must be issued.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      groupsclaim:
                        description: The claim that holds the groups.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      groupsprefix:
                        description: Put before each group's name.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      issuerurl:
                        description: The provider's https URL.
                        maxLength: 2048
                        pattern: ^https://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                        type: string
                      state:
                        description: absent turns this login off.
                        enum:
                        - present
                        - absent
                        - Present
                        - Absent
                        type: string
                      usernameclaim:
                        description: The claim that holds the user's name; sub by default.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      usernameprefix:
                        description: Put before each user's name.
                        maxLength: 256
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give issuerurl and clientid, unless the login is absent
                      rule: >-
                        has(self.issuerurl) && has(self.clientid) || has(self.state) && self.state in
                        ['absent', 'Absent']
                  priority:
                    description: The pod's priority. kubeadm sets 2000001000.
                    format: int32
                    maximum: 2000001000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  priorityClassName:
                    description: The pod's priority class. kubeadm sets system-node-critical.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  resources:
                    description: Requests and limits of the container.
                    nullable: true
                    properties:
                      limits:
                        description: The most that it may use.
                        nullable: true
                        properties:
                          cpu:
                            description: A quantity, such as 500m.
                            maximum: 2147483647.0
                            minimum: 0.0
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: A quantity, such as 2Gi.
                            maximum: 2147483647.0
                            minimum: 0.0
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                            x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        description: What the container is guaranteed.
                        nullable: true
                        properties:
                          cpu:
                            description: A quantity, such as 500m.
                            maximum: 2147483647.0
                            minimum: 0.0
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: A quantity, such as 2Gi.
                            maximum: 2147483647.0
                            minimum: 0.0
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                type: object
              kubecerts:
                description: Renewal of a control plane node's Kubernetes certificates.
                nullable: true
                properties:
                  initialdelay:
                    description: >-
                      Days without a renewal after this setting first reaches a node, unless the
                      certificates expire within twice as many.
                    format: uint32
                    maximum: 30.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  rotationperiod:
                    description: Days between renewals. 30 if no item says.
                    format: uint32
                    maximum: 365.0
                    minimum: 7.0
                    nullable: true
                    type: integer
                type: object
              kubelet:
                description: The kubelet.
                nullable: true
                properties:
                  absent:
                    description: >-
                      Settings to take back, such as maxPods or featureGates.NAME. The host's own
                      value then holds.
                    items:
                      maxLength: 256
                      pattern: >-
                        ^(cpuManagerPolicy|reservedSystemCPUs|memoryManagerPolicy|reservedMemory|topologyManagerPolicy|hairpinMode|maxPods|nodeStatusUpdateFrequency|httpCheckFrequency|syncFrequency|fileCheckFrequency|staticPodPath|staticPodURL|protectKernelDefaults|serverTLSBootstrap|rotateCertificates|enableServer|address|cgroupDriver|configMapAndSecretChangeDetectionStrategy|enableProfilingHandler|tlsMinVersion|(featureGates|cpuManagerPolicyOptions|staticPodURLHeader|systemReserved|kubeReserved|evictionHard|evictionSoft|evictionSoftGracePeriod)\.[a-zA-Z0-9][-._a-zA-Z0-9]*)$
                      type: string
                    maxItems: 256
                    type: array
                  address:
                    description: The IP address on which it listens.
                    maxLength: 45
                    nullable: true
                    pattern: >-
                      ^(((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])|([0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4})$
                    type: string
                  cgroupDriver:
                    description: systemd or cgroupfs. It must agree with containerd's.
                    enum:
                    - systemd
                    - cgroupfs
                    - null
                    nullable: true
                    type: string
                  configMapAndSecretChangeDetectionStrategy:
                    description: Get, Cache or Watch.
                    nullable: true
                    pattern: ^(Get|Cache|Watch)$
                    type: string
                  cpuManagerPolicy:
                    description: none or static. static needs reserved CPUs.
                    nullable: true
                    pattern: ^(none|static)$
                    type: string
                  cpuManagerPolicyOptions:
                    additionalProperties:
                      maxLength: 256
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    description: Options of the CPU policy, with values in quotes.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  enableProfilingHandler:
                    description: Whether /debug/pprof is served.
                    nullable: true
                    type: boolean
                  enableServer:
                    description: Whether the kubelet's secure server runs.
                    nullable: true
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      maxLength: 32
                      pattern: ^(100%|[0-9]{1,2}(\.[0-9]+)?%|[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?)$
                      type: string
                    description: >-
                      By signal, the quantity or percentage below which pods are evicted at once.
                      Other signals stay as they are.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be an eviction signal, such as memory.available or
                        nodefs.inodesFree
                      rule: >-
                        self.all(key,
                        key.matches('^((memory|pid)[.]available|(nodefs|imagefs|containerfs)[.](available|inodesFree))$'))
                  evictionSoft:
                    additionalProperties:
                      maxLength: 32
                      pattern: ^(100%|[0-9]{1,2}(\.[0-9]+)?%|[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?)$
                      type: string
                    description: >-
                      By signal, the quantity or percentage below which pods are evicted after a
                      grace period.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be an eviction signal, such as memory.available or
                        nodefs.inodesFree
                      rule: >-
                        self.all(key,
                        key.matches('^((memory|pid)[.]available|(nodefs|imagefs|containerfs)[.](available|inodesFree))$'))
                  evictionSoftGracePeriod:
                    additionalProperties:
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$
                      type: string
                    description: By signal, that grace period, such as 90s.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be an eviction signal, such as memory.available or
                        nodefs.inodesFree
                      rule: >-
                        self.all(key,
                        key.matches('^((memory|pid)[.]available|(nodefs|imagefs|containerfs)[.](available|inodesFree))$'))
                  featureGates:
                    additionalProperties:
                      type: boolean
                    description: Feature gates, on or off.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  fileCheckFrequency:
                    description: How often staticPodPath is read.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$
                    type: string
                  hairpinMode:
                    description: >-
                      HairpinVeth, HairpinNone or PromiscuousBridge, or the kubelet's own spelling of
                      one.
                    nullable: true
                    pattern: >-
                      ^(HairpinVeth|HairpinNone|PromiscuousBridge|hairpin-veth|none|promiscuous-bridge)$
                    type: string
                  httpCheckFrequency:
                    description: How often staticPodURL is read.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$
                    type: string
                  kubeReserved:
                    description: What is kept from pods for the kubelet and containerd.
                    nullable: true
                    properties:
                      cpu:
                        description: A quantity, such as 500m.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Disk space, such as 10Gi.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: A quantity, such as 2Gi.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      pid:
                        description: A number of process ids.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  maxPods:
                    description: The most pods that the node runs.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  memoryManagerPolicy:
                    description: None or Static, in either case. Static needs reservedMemory.
                    nullable: true
                    pattern: ^([nN]one|[sS]tatic)$
                    type: string
                  nodeStatusUpdateFrequency:
                    description: How often the node's status is computed, such as 10s.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$
                    type: string
                  protectKernelDefaults:
                    description: >-
                      Whether the kubelet refuses to start, rather than tune the kernel, if sysctls
                      differ from its own.
                    nullable: true
                    type: boolean
                  reservedMemory:
                    description: Memory kept for the system, by NUMA node.
                    items:
                      properties:
                        limits:
                          additionalProperties:
                            maxLength: 32
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                            type: string
                          description: "Amounts by resource, such as `memory: 1Gi`."
                          maxProperties: 8
                          type: object
                        numaNode:
                          description: The NUMA node.
                          format: uint32
                          maximum: 1023.0
                          minimum: 0.0
                          type: integer
                      required:
                      - limits
                      - numaNode
                      type: object
                    maxItems: 64
                    type: array
                  reservedSystemCPUs:
                    description: CPUs kept for the system, such as 0-1,4.
                    maxLength: 1024
                    nullable: true
                    pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                    type: string
                  rotateCertificates:
                    description: Whether the kubelet renews its client certificate.
                    nullable: true
                    type: boolean
                  serverTLSBootstrap:
                    description: >-
                      Whether the kubelet requests its serving certificate. This turns
                      rotateCertificates on.
                    nullable: true
                    type: boolean
                  staticPodPath:
                    description: The folder or file of static pods.
                    maxLength: 4096
                    nullable: true
                    pattern: ^(/(\.?[^/.\x00-\x1f\x7f]|\.\.[^/\x00-\x1f\x7f])[^/\x00-\x1f\x7f]*)+/?$
                    type: string
                  staticPodURL:
                    description: A URL of static pods, without a login.
                    maxLength: 2048
                    nullable: true
                    pattern: ^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                    type: string
                  staticPodURLHeader:
                    additionalProperties:
                      maxLength: 16384
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    description: Headers for that URL. Their values are secret.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  staticPodURLHeaderFrom:
                    additionalProperties:
                      description: A key of a Secret in the node controller's namespace.
                      properties:
                        key:
                          description: The key in its data.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    description: Headers whose values come from Secrets.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be letters, digits, dashes and underscores
                      rule: self.all(key, key.matches('^[a-zA-Z0-9][-_a-zA-Z0-9]*$'))
                  syncFrequency:
                    description: How often containers are compared with their configuration.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$
                    type: string
                  systemReserved:
                    description: What is kept from pods for the operating system.
                    nullable: true
                    properties:
                      cpu:
                        description: A quantity, such as 500m.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Disk space, such as 10Gi.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: A quantity, such as 2Gi.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      pid:
                        description: A number of process ids.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  tlsMinVersion:
                    description: VersionTLS10 to VersionTLS13.
                    nullable: true
                    pattern: ^VersionTLS1[0-3]$
                    type: string
                  topologyManagerPolicy:
                    description: none, best-effort, restricted or single-numa-node.
                    nullable: true
                    pattern: ^(none|best-effort|restricted|single-numa-node)$
                    type: string
                type: object
              nodeconfigselector:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?)?$
                  type: string
                description: Labels that a Node must all have, with these values. Empty selects every node.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each key must be a label's name
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9][-.a-z0-9]*/)?[a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?$'))
              ntp:
                description: Time servers and the time zone.
                nullable: true
                properties:
                  servers:
                    description: Host names or addresses. Without any, the servers stay as they are.
                    items:
                      maxLength: 253
                      pattern: ^[a-zA-Z0-9:][-.:a-zA-Z0-9]*$
                      type: string
                    maxItems: 32
                    type: array
                  service:
                    description: The daemon's unit, such as chronyd or ntpd. By default, the one that runs.
                    maxLength: 255
                    nullable: true
                    pattern: ^[a-zA-Z0-9_]([-:._@a-zA-Z0-9]|\\x[0-9a-f]{2})*$
                    type: string
                  timezone:
                    description: A name from the zone database. Without it, the zone stays as it is.
                    maxLength: 64
                    nullable: true
                    pattern: ^[a-zA-Z][-+_a-zA-Z0-9]*(/[-+_a-zA-Z0-9]+)*$
                    type: string
                type: object
              packages:
                description: Packages to install or remove.
                items:
                  properties:
                    hold:
                      description: True forbids updates of the package; false allows them.
                      nullable: true
                      type: boolean
                    name:
                      description: The package's name.
                      maxLength: 128
                      pattern: ^[a-zA-Z0-9]([-+._a-zA-Z0-9]*[+_a-zA-Z0-9])?$
                      type: string
                    postcommands:
                      description: Shell commands to run after the package has changed.
                      items:
                        maxLength: 16384
                        pattern: ^[^\x00]+$
                        type: string
                      maxItems: 32
                      type: array
                    postcommandsrequired:
                      default: false
                      description: Whether a failure of one of those fails the package.
                      type: boolean
                    precommands:
                      description: Shell commands to run before the package changes.
                      items:
                        maxLength: 16384
                        pattern: ^[^\x00]+$
                        type: string
                      maxItems: 32
                      type: array
                    precommandsrequired:
                      default: false
                      description: Whether a failure of one of those fails the package.
                      type: boolean
                    state:
                      default: present
                      description: present or absent.
                      enum:
                      - present
                      - absent
                      - Present
                      - Absent
                      type: string
                    unhold:
                      default: false
                      description: Whether a hold is lifted in order to change the package.
                      type: boolean
                    version:
                      description: The exact version. By default any will do.
                      maxLength: 128
                      nullable: true
                      pattern: ^[a-zA-Z0-9][-+.:~^_a-zA-Z0-9]*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: the kubelet cannot be removed
                    rule: self.name != 'kubelet' || self.state in ['present', 'Present']
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              priority:
                default: 100
                description: Where items disagree on a setting the higher priority wins, then the first name.
                format: int32
                maximum: 1000000000.0
                minimum: -1000000000.0
                type: integer
              proxy:
                description: The HTTP proxy for containerd, packages and downloads.
                nullable: true
                properties:
                  http:
                    description: The proxy's URL for plain HTTP, without a login.
                    maxLength: 2048
                    nullable: true
                    pattern: ^https?://[-.:a-zA-Z0-9\[\]]+/?$
                    type: string
                  https:
                    description: The proxy's URL for HTTPS, without a login.
                    maxLength: 2048
                    nullable: true
                    pattern: ^https?://[-.:a-zA-Z0-9\[\]]+/?$
                    type: string
                  noProxy:
                    description: Hosts, domains and networks that are reached directly, besides the loopback.
                    items:
                      maxLength: 253
                      pattern: ^[-.:/_a-zA-Z0-9\[\]]+$
                      type: string
                    maxItems: 256
                    type: array
                  state:
                    default: present
                    description: present or absent.
                    enum:
                    - present
                    - absent
                    - Present
                    - Absent
                    type: string
                type: object
              reboot:
                description: Reboots that the operating system asks for.
                nullable: true
                properties:
                  whenRequired:
                    description: >-
                      Whether the node takes its turn to drain and reboot when its operating system
                      asks for that.
                    type: boolean
                required:
                - whenRequired
                type: object
              repositories:
                description: Package repositories.
                items:
                  properties:
                    address:
                      description: >-
                        An http, https or ftp URL without a login. For apt, a suite and components may
                        follow after spaces.
                      maxLength: 2048
                      pattern: ^(https?|ftp)://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?( [-+./_a-zA-Z0-9]+)*$
                      type: string
                    description:
                      description: One line about it.
                      maxLength: 1024
                      nullable: true
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    file:
                      description: >-
                        The file that describes it on the host. By default it is named after the
                        repository.
                      maxLength: 4096
                      nullable: true
                      pattern: ^(/(\.?[^/.\x00-\x1f\x7f]|\.\.[^/\x00-\x1f\x7f])[^/\x00-\x1f\x7f]*)+/?$
                      type: string
                    gpgcheck:
                      default: true
                      description: Whether signatures are checked.
                      type: boolean
                    gpgkey:
                      description: The public key that signs it, ASCII-armoured.
                      maxLength: 262144
                      minLength: 1
                      nullable: true
                      type: string
                    gpgkeyurl:
                      description: Where to fetch that key.
                      maxLength: 2048
                      nullable: true
                      pattern: ^(https?|ftp)://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$
                      type: string
                    name:
                      description: The repository's id.
                      maxLength: 128
                      pattern: ^[a-zA-Z0-9_][-._a-zA-Z0-9]*$
                      type: string
                    sslverify:
                      default: true
                      description: Whether the server's TLS certificate is checked.
                      type: boolean
                    state:
                      default: present
                      description: present or absent.
                      enum:
                      - present
                      - absent
                      - Present
                      - Absent
                      type: string
                  required:
                  - address
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              runtimecfg:
                description: containerd.
                nullable: true
                properties:
                  cgroupdriver:
                    description: systemd or cgroupfs. It must agree with the kubelet's.
                    enum:
                    - systemd
                    - cgroupfs
                    - null
                    nullable: true
                    type: string
                  configSections:
                    description: Tables of config.toml.
                    items:
                      properties:
                        exist:
                          default: true
                          description: False removes the table.
                          type: boolean
                        params:
                          description: Keys of the table.
                          items:
                            properties:
                              exist:
                                default: true
                                description: False removes the key.
                                type: boolean
                              key:
                                description: One key, taken literally.
                                maxLength: 256
                                minLength: 1
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              value:
                                description: Text, a number, a boolean or a list. It keeps its type.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - key
                            type: object
                          maxItems: 256
                          type: array
                          x-kubernetes-list-map-keys:
                          - key
                          x-kubernetes-list-type: map
                        path:
                          description: >-
                            The table's dotted TOML key, such as
                            `plugins."io.containerd.grpc.v1.cri".containerd`.
                          maxLength: 1024
                          pattern: >-
                            ^([-_a-zA-Z0-9]+|"[^"'\\\x00-\x1f\x7f]+"|'[^"'\\\x00-\x1f\x7f]+')(\.([-_a-zA-Z0-9]+|"[^"'\\\x00-\x1f\x7f]+"|'[^"'\\\x00-\x1f\x7f]+'))*$
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  pauseimage:
                    description: The sandbox image.
                    maxLength: 512
                    nullable: true
                    pattern: ^[a-zA-Z0-9][-.:/@_a-zA-Z0-9]*$
                    type: string
                  registries:
                    description: Mirrors. Those of one name are tried in this order.
                    items:
                      properties:
                        capabilities:
                          description: "What the mirror is used for: pull, resolve, push."
                          items:
                            enum:
                            - pull
                            - resolve
                            - push
                            type: string
                          maxItems: 3
                          type: array
                        host:
                          description: The mirror's URL or host name, without a login.
                          maxLength: 2048
                          pattern: ^(https?://)?[a-zA-Z0-9\[][-.:a-zA-Z0-9\]]*(/[!-~]*)?$
                          type: string
                        license:
                          description: The value of the Authorization header. It is secret.
                          maxLength: 16384
                          nullable: true
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        licenseFrom:
                          description: Takes that value from a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        name:
                          description: The registry as images name it, such as docker.io, or `_default` for all others.
                          maxLength: 253
                          pattern: ^(_default|[a-zA-Z0-9][-.a-zA-Z0-9]*(:[0-9]{1,5})?)$
                          type: string
                        state:
                          description: absent removes this mirror or, without host, every mirror of the registry.
                          enum:
                          - present
                          - absent
                          - Present
                          - Absent
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give license or licenseFrom, not both
                        rule: "!(has(self.license) && has(self.licenseFrom))"
                      - message: give host, unless the mirrors are absent
                        rule: has(self.host) || has(self.state) && self.state in ['absent', 'Absent']
                    maxItems: 256
                    type: array
                type: object
              swap:
                description: "`swap: {}` turns swap off."
                nullable: true
                type: object
              sysctl:
                description: Kernel parameters.
                nullable: true
                properties:
                  param:
                    additionalProperties:
                      maxLength: 4096
                      pattern: ^[^\x00-\x08\x0a-\x1f\x7f]*$
                      type: string
                    description: Values, in quotes, by key.
                    maxProperties: 512
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a sysctl's name, such as net.ipv4.ip_forward
                      rule: self.all(key, key.matches('^[a-z][a-z0-9_]*([./][-_:@a-zA-Z0-9]+)+$'))
                type: object
              systemdunits:
                description: systemd units.
                items:
                  properties:
                    active:
                      description: Whether it runs.
                      nullable: true
                      type: boolean
                    enabled:
                      description: Whether it starts at boot.
                      nullable: true
                      type: boolean
                    name:
                      description: The unit. Without a suffix it is a service.
                      maxLength: 255
                      pattern: ^[a-zA-Z0-9_]([-:._@a-zA-Z0-9]|\\x[0-9a-f]{2})*$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: the kubelet and containerd cannot be stopped or disabled
                    rule: "!(self.name in ['kubelet', 'kubelet.service', 'containerd', 'containerd.service']) || (!has(self.active) || self.active) && (!has(self.enabled) || self.enabled)"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              users:
                description: Local users.
                items:
                  properties:
                    group:
                      description: The primary group, which is created if need be.
                      maxLength: 32
                      pattern: ^[a-zA-Z_][-._a-zA-Z0-9]*$
                      type: string
                    homedir:
                      description: The home directory. Empty leaves it to the host.
                      maxLength: 4096
                      pattern: ^(/(\.?[^/.:\x00-\x1f\x7f]|\.\.[^/:\x00-\x1f\x7f])[^/:\x00-\x1f\x7f]*)*/?$
                      type: string
                    shell:
                      description: The login shell. Empty leaves it to the host.
                      maxLength: 4096
                      pattern: ^(/(\.?[^/.:\x00-\x1f\x7f]|\.\.[^/:\x00-\x1f\x7f])[^/:\x00-\x1f\x7f]*)*/?$
                      type: string
                    sshkeys:
                      description: >-
                        Lines of authorized_keys. An empty list removes those that items gave; without
                        the field they stay.
                      items:
                        maxLength: 16384
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      maxItems: 64
                      nullable: true
                      type: array
                    state:
                      description: absent removes the account. Files that the user made stay.
                      enum:
                      - present
                      - absent
                      - Present
                      - Absent
                      type: string
                    username:
                      description: The login name.
                      maxLength: 32
                      pattern: ^[a-zA-Z_][-._a-zA-Z0-9]*$
                      type: string
                  required:
                  - username
                  type: object
                  x-kubernetes-validations:
                  - message: give group, unless the user is absent
                    rule: has(self.group) || has(self.state) && self.state in ['absent', 'Absent']
                  - message: root cannot be removed
                    rule: >-
                      self.username != 'root' || !(has(self.state) && self.state in ['absent',
                      'Absent'])
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - username
                x-kubernetes-list-type: map
            type: object
          status:
            description: How far the item has spread.
            nullable: true
            properties:
              applied:
                default: 0
                description: How many of them have applied and verified the item as it now stands.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failed:
                description: The first 20 nodes on which the item failed.
                items:
                  properties:
                    message:
                      description: The cause.
                      type: string
                    node:
                      description: The Node's name.
                      type: string
                    reason:
                      description: A stable name for the cause.
                      type: string
                  required:
                  - message
                  - node
                  - reason
                  type: object
                type: array
              findings:
                description: Ties with other items, and what keeps the item from being sent.
                items:
                  properties:
                    code:
                      description: A stable name for this kind of finding.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    remedy:
                      description: What to do about it.
                      type: string
                    severity:
                      description: A Blocker keeps new steps from starting.
                      enum:
                      - Blocker
                      - Warning
                      - Info
                      type: string
                    subject:
                      description: The version, template, group or Machine concerned.
                      type: string
                    wording:
                      description: >-
                        The values in the message and the remedy, with which the console says them in
                        another language.
                      nullable: true
                      properties:
                        message:
                          x-kubernetes-preserve-unknown-fields: true
                        remedy:
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - message
                      - remedy
                      type: object
                  required:
                  - code
                  - message
                  - remedy
                  - severity
                  - subject
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              planned:
                default: 0
                description: How many nodes the selector matches.
                format: uint32
                minimum: 0.0
                type: integer
              stopped:
                description: >-
                  Changes that failed on their first node. They stay stopped if that node is
                  deleted.
                items:
                  properties:
                    digest:
                      description: The digest of the item's settings, as in a NodeConfig.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    node:
                      description: The node on which they failed.
                      type: string
                  required:
                  - digest
                  - message
                  - node
                  type: object
                type: array
              waiting:
                description: The first 20 nodes that wait, and for what.
                items:
                  properties:
                    message:
                      description: The cause.
                      type: string
                    node:
                      description: The Node's name.
                      type: string
                    reason:
                      description: A stable name for the cause.
                      type: string
                  required:
                  - message
                  - node
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NodeConfigItem
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: nodeconfigs.node.shturval.tech
spec:
  group: node.shturval.tech
  names:
    categories:
    - refit
    kind: NodeConfig
    plural: nodeconfigs
    shortNames:
    - nc
    singular: nodeconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.revision
      name: Revision
      type: string
    - jsonPath: .status.appliedRevision
      name: Applied
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.waiting.message
      name: Waiting
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: >-
          The merged NodeConfigItems of one Node, and how far its agent has got. Only
          Refit writes it.
        properties:
          spec:
            description: What one node should have.
            properties:
              config:
                default: {}
                description: >-
                  The merged configuration, in an item's own field names, with secret values
                  redacted.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              grant:
                description: The agent's request, once it may go ahead.
                nullable: true
                properties:
                  bootId:
                    description: The host's boot id when the agent asked.
                    type: string
                  kind:
                    description: Restart (of control plane pods), Drain or Reboot.
                    enum:
                    - Restart
                    - Drain
                    - Reboot
                    type: string
                  reason:
                    default: ""
                    description: What needs it, for people.
                    type: string
                  revision:
                    description: The revision that needs the disruption.
                    type: string
                required:
                - bootId
                - kind
                - revision
                type: object
              items:
                description: The items that match the node, strongest first.
                items:
                  description: What one item adds to a node's configuration.
                  properties:
                    digest:
                      description: A digest of those settings and their values.
                      type: string
                    name:
                      description: The item's name.
                      type: string
                    settings:
                      description: >-
                        The settings on which the item won, such as `files[/etc/motd]` and
                        `kubelet.maxPods`.
                      items:
                        type: string
                      type: array
                  required:
                  - digest
                  - name
                  type: object
                type: array
              labels:
                additionalProperties:
                  type: string
                description: "The labels by which items select the node: the Node's, without those that it gave itself after it registered."
                nullable: true
                type: object
              nodeUID:
                description: The Node's UID. A Node recreated under its name gets a new NodeConfig.
                type: string
              revision:
                default: ""
                description: >-
                  A digest of the configuration, secret values included. Empty while there is
                  nothing to apply.
                type: string
              sealed:
                description: The secret values, encrypted for this node alone.
                nullable: true
                properties:
                  data:
                    description: The ciphertext, in base64.
                    type: string
                  recipient:
                    description: The agent's public key for which this was made.
                    type: string
                  sender:
                    description: The sender's one-time public key, in base64.
                    type: string
                required:
                - data
                - recipient
                - sender
                type: object
              sent:
                description: When this revision was sent.
                format: date-time
                nullable: true
                type: string
              sentWhileDown:
                description: >-
                  Whether the Node was not Ready then, so that its state says nothing about the
                  revision.
                type: boolean
              slot:
                description: Present while the node holds a disruption slot.
                nullable: true
                properties:
                  draining:
                    description: When its drain began.
                    format: date-time
                    nullable: true
                    type: string
                  granted:
                    description: When it was last given a grant.
                    format: date-time
                    nullable: true
                    type: string
                  id:
                    description: Differs from one slot to the next.
                    type: string
                  since:
                    description: When the node took the slot.
                    format: date-time
                    type: string
                required:
                - id
                - since
                type: object
              stalledDrain:
                description: Present from when a drain ran out of time until the node no longer needs one.
                nullable: true
                properties:
                  message:
                    description: What kept the node from emptying.
                    type: string
                  retry:
                    description: When the drain is tried again.
                    format: date-time
                    type: string
                required:
                - message
                - retry
                type: object
              unchanged:
                description: >-
                  The digests of those items that the node had already applied under an earlier
                  revision.
                items:
                  type: string
                type: array
              upgrade:
                description: Present while the node has an order to upgrade in place.
                nullable: true
                properties:
                  id:
                    description: Differs from one order to the next.
                    type: string
                  order:
                    description: The order of the node's NodeUpgrade.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - id
                - order
                type: object
            required:
            - nodeUID
            type: object
          status:
            description: What the agent has done.
            nullable: true
            properties:
              appliedRevision:
                default: ""
                description: The last revision that was applied and verified.
                type: string
              bootId:
                default: ""
                description: The host's current boot id.
                type: string
              certificatesExpire:
                description: When the API server's certificate expires.
                format: date-time
                nullable: true
                type: string
              certificatesRenewed:
                description: When the agent last renewed the node's Kubernetes certificates.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: Ready, with Reconciling or Stalled while true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              encryption:
                description: The keys with which the node's API server encrypts what it stores.
                nullable: true
                properties:
                  fingerprints:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: >-
                      By resource, a fingerprint of each key that can read it. The first is of the
                      key that writes.
                    type: object
                  fromItem:
                    description: Whether they came from an item, and not with the machine.
                    type: boolean
                required:
                - fingerprints
                - fromItem
                type: object
              errors:
                description: Why the revision failed.
                items:
                  description: >-
                    A failure. The controller finds the items behind it from the section and the
                    key.
                  properties:
                    key:
                      default: ""
                      description: >-
                        The entry's path or name, or the sysctl's key. Empty if no one entry is at
                        fault.
                      type: string
                    message:
                      description: The cause. It never holds a secret value.
                      type: string
                    section:
                      default: ""
                      description: The section's field name, such as `files`. Empty if no one section is at fault.
                      type: string
                  required:
                  - message
                  type: object
                type: array
              leftBehind:
                description: "What items put on the node and no item asks for any more: up to 100, with what gives access first."
                items:
                  description: >-
                    Something that an item put on the node, that is still there, and that no item
                    asks for any more.
                  properties:
                    access:
                      default: false
                      description: Whether it lets someone in, or has the node trust someone.
                      type: boolean
                    setting:
                      description: The setting, such as `users[ops].sshkeys` or `files[/etc/sudoers.d/ops]`.
                      type: string
                  required:
                  - setting
                  type: object
                type: array
              message:
                default: ""
                description: What the agent does or waits for on the host.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              observedRevision:
                default: ""
                description: The revision that phase, message and errors are about.
                type: string
              phase:
                default: Pending
                description: Pending, Applying, NeedsDisruption, Rebooting, Applied or Failed.
                enum:
                - Pending
                - Applying
                - NeedsDisruption
                - Rebooting
                - Applied
                - Failed
                type: string
              publicKey:
                default: ""
                description: The agent's X25519 public key, in base64. The private key never leaves the host.
                type: string
              rebootRequired:
                description: >-
                  Present while the operating system asks for a reboot, with the packages that it
                  names.
                nullable: true
                type: string
              request:
                description: The disruption that the agent needs or is carrying out.
                nullable: true
                properties:
                  bootId:
                    description: The host's boot id when the agent asked.
                    type: string
                  kind:
                    description: Restart (of control plane pods), Drain or Reboot.
                    enum:
                    - Restart
                    - Drain
                    - Reboot
                    type: string
                  reason:
                    default: ""
                    description: What needs it, for people.
                    type: string
                  revision:
                    description: The revision that needs the disruption.
                    type: string
                required:
                - bootId
                - kind
                - revision
                type: object
              upgrade:
                description: >-
                  How far the upgrade in place has got. While it is Running or Failed the node
                  keeps its slot.
                nullable: true
                properties:
                  id:
                    description: The id of the order that this is about.
                    type: string
                  message:
                    default: ""
                    description: Why it was refused, or failed.
                    type: string
                  phase:
                    description: Running, Refused, Failed or Done.
                    enum:
                    - Running
                    - Refused
                    - Failed
                    - Done
                    type: string
                required:
                - id
                - phase
                type: object
              waiting:
                description: Why the controller holds the node back. Only the controller writes this.
                nullable: true
                properties:
                  message:
                    description: The cause.
                    type: string
                  reason:
                    description: A stable name for the kind of wait.
                    type: string
                required:
                - message
                - reason
                type: object
            type: object
        required:
        - spec
        title: NodeConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: nodeupgrades.refit.dev
spec:
  group: refit.dev
  names:
    categories:
    - refit
    kind: NodeUpgrade
    plural: nodeupgrades
    singular: nodeupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.order.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          The order to upgrade the Node of this name in place. Only Refit's manager
          writes it.
        properties:
          spec:
            description: |-
              Once the node has been drained for it, a change or a deletion takes effect only after the agent has finished or
              failed.
            properties:
              nodeUID:
                description: The Node's UID. A Node recreated under its name does not take the order.
                type: string
              order:
                description: The version, where its programs come from, and what kubeadm is to be told.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - nodeUID
            - order
            type: object
        required:
        - spec
        title: NodeUpgrade
        type: object
    served: true
    storage: true
