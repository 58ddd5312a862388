# What each minor of Kubernetes takes away. A minor is known once it has a block here.
# docs/reference/preflight-checks.md gives the sources, and says how complete the lists are.

- minor: "1.16"
  removedApis:
    - apiVersion: extensions/v1beta1
      kinds: [DaemonSet, Deployment, ReplicaSet]
      successor: apps/v1
      note: spec.selector is required
    - apiVersion: apps/v1beta1
      kinds: [ControllerRevision, Deployment, StatefulSet]
      successor: apps/v1
      note: spec.selector is required
    - apiVersion: apps/v1beta2
      kinds: [ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet]
      successor: apps/v1
    - apiVersion: extensions/v1beta1
      kinds: [NetworkPolicy]
      successor: networking.k8s.io/v1
    - apiVersion: extensions/v1beta1
      kinds: [PodSecurityPolicy]
      successor: policy/v1beta1
  removedFlags:
    kubelet: [containerized]
  removedGates: [
    CSIPersistentVolume, CustomPodDNS, HugePages, KubeletPluginsWatcher, PodReadinessGates, VolumeScheduling,
    ]
  gatesLockedOn: [
    CustomResourcePublishOpenAPI, CustomResourceSubresources, CustomResourceValidation, CustomResourceWebhookConversion,
    ]

- minor: "1.17"
  removedGates: [
    EnableAggregatedDiscoveryTimeout, ExperimentalCriticalPodAnnotation, GCERegionalPersistentDisk,
    PersistentLocalVolumes,
    ]
  gatesLockedOn: [
    AttachVolumeLimit, CSINodeInfo, CustomResourceDefaulting, NodeLease, PodShareProcessNamespace,
    ResourceQuotaScopeSelectors, ScheduleDaemonSetPods, ServiceLoadBalancerFinalizer, TaintNodesByCondition,
    VolumeSubpathEnvExpansion, WatchBookmark,
    ]

- minor: "1.18"
  removedGates: [
    CustomResourceDefaulting, CustomResourcePublishOpenAPI, CustomResourceSubresources, CustomResourceValidation,
    CustomResourceWebhookConversion, MountContainers, PodPriority, RequestManagement, ResourceQuotaScopeSelectors,
    ScheduleDaemonSetPods, TaintNodesByCondition,
    ]
  gatesLockedOn: [
    BlockVolume, CSIBlockVolume, CSIDriverRegistry, ExternalPolicyForExternalIP, TaintBasedEvictions,
    VolumePVCDataSource, WindowsGMSA, WindowsRunAsUserName,
    ]

- minor: "1.19"
  removedFlags:
    kubelet: [bootstrap-checkpoint-path]
    kube-apiserver: [basic-auth-file]
  removedGates: [DynamicAuditing, PodShareProcessNamespace]
  gatesLockedOn: [EvenPodsSpread, RotateKubeletClientCertificate]

- minor: "1.20"
  removedApis:
    - apiVersion: settings.k8s.io/v1alpha1
      kinds: [PodPreset]
      note: a mutating webhook can do its work
  removedAdmissionPlugins: [PodPreset]
  removedGates: [ResourceLimitsPriorityFunction]
  gatesLockedOn: [
    RuntimeClass, SCTPSupport, SelectorIndex, ServiceAppProtocol, StartupProbe, SupportNodePidsLimit,
    SupportPodPidsLimit, TokenRequest, TokenRequestProjection, VolumeSnapshotDataSource,
    ]

- minor: "1.21"
  removedGates: [
    AttachVolumeLimit, BlockVolume, CSIBlockVolume, CSIDriverRegistry, CSINodeInfo, EvenPodsSpread, HyperVContainer,
    RotateKubeletClientCertificate, ServiceLoadBalancerFinalizer, SupportIPVSProxyMode, TaintBasedEvictions,
    TokenRequest, TokenRequestProjection, VolumePVCDataSource, WindowsGMSA, WindowsRunAsUserName,
    ]
  gatesLockedOn: [
    AllowInsecureBackendProxy, CRIContainerLogRotation, EndpointSlice, EndpointSliceNodeName, ImmutableEphemeralVolumes,
    NodeDisruptionExclusion, PodDisruptionBudget, RootCAConfigMap, RunAsGroup, ServiceAccountIssuerDiscovery,
    ServiceNodeExclusion, Sysctls,
    ]

- minor: "1.22"
  removedApis:
    - apiVersion: extensions/v1beta1
      kinds: [Ingress]
      successor: networking.k8s.io/v1
      note: >-
        spec.backend is now spec.defaultBackend, serviceName and servicePort are service.name and service.port, and each
        path needs a pathType
    - apiVersion: networking.k8s.io/v1beta1
      kinds: [Ingress]
      successor: networking.k8s.io/v1
      note: >-
        spec.backend is now spec.defaultBackend, serviceName and servicePort are service.name and service.port, and each
        path needs a pathType
    - apiVersion: networking.k8s.io/v1beta1
      kinds: [IngressClass]
      successor: networking.k8s.io/v1
    - apiVersion: admissionregistration.k8s.io/v1beta1
      kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
      successor: admissionregistration.k8s.io/v1
      note: sideEffects and admissionReviewVersions are required, and failurePolicy defaults to Fail
    - apiVersion: apiextensions.k8s.io/v1beta1
      kinds: [CustomResourceDefinition]
      successor: apiextensions.k8s.io/v1
      note: each of spec.versions needs a structural schema
    - apiVersion: apiregistration.k8s.io/v1beta1
      kinds: [APIService]
      successor: apiregistration.k8s.io/v1
    - apiVersion: authentication.k8s.io/v1beta1
      kinds: [TokenReview]
      successor: authentication.k8s.io/v1
      transient: true
    - apiVersion: authorization.k8s.io/v1beta1
      kinds: [LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview]
      successor: authorization.k8s.io/v1
      transient: true
    - apiVersion: certificates.k8s.io/v1beta1
      kinds: [CertificateSigningRequest]
      successor: certificates.k8s.io/v1
      note: spec.signerName and spec.usages are required
    - apiVersion: coordination.k8s.io/v1beta1
      kinds: [Lease]
      successor: coordination.k8s.io/v1
    - apiVersion: scheduling.k8s.io/v1beta1
      kinds: [PriorityClass]
      successor: scheduling.k8s.io/v1
    - apiVersion: rbac.authorization.k8s.io/v1beta1
      kinds: [ClusterRole, ClusterRoleBinding, Role, RoleBinding]
      successor: rbac.authorization.k8s.io/v1
    - apiVersion: storage.k8s.io/v1beta1
      kinds: [CSIDriver, CSINode, StorageClass, VolumeAttachment]
      successor: storage.k8s.io/v1
  removedFlags:
    kubelet: [chaos-chance, redirect-container-streaming]
    kube-apiserver: [ssh-keyfile, ssh-user]
    kube-controller-manager: [horizontal-pod-autoscaler-use-rest-clients]
    kube-scheduler: [algorithm-provider, hard-pod-affinity-symmetric-weight, scheduler-name]
  removedGates: [
    CRIContainerLogRotation, CSIMigrationAWSComplete, CSIMigrationAzureDiskComplete, CSIMigrationAzureFileComplete,
    CSIMigrationGCEComplete, CSIMigrationOpenStackComplete, RootCAConfigMap, RunAsGroup, ServiceAppProtocol,
    VolumeSnapshotDataSource,
    ]
  gatesLockedOn: [
    BoundServiceAccountTokenVolume, CSIServiceAccountToken, CronJobControllerV2, EndpointSliceProxying,
    HugePageStorageMediumSize, NamespaceDefaultLabelName, SetHostnameAsFQDN, WarningHeaders,
    WindowsEndpointSliceProxying,
    ]

- minor: "1.23"
  removedConfigs:
    - {kind: KubeSchedulerConfiguration, values: [kubescheduler.config.k8s.io/v1beta1]}
  removedApis:
    - apiVersion: rbac.authorization.k8s.io/v1alpha1
      kinds: [ClusterRole, ClusterRoleBinding, Role, RoleBinding]
      successor: rbac.authorization.k8s.io/v1
    - apiVersion: scheduling.k8s.io/v1alpha1
      kinds: [PriorityClass]
      successor: scheduling.k8s.io/v1
  removedFlags:
    kubelet: [experimental-bootstrap-kubeconfig, seccomp-profile-root]
    kube-scheduler: [policy-config-file, policy-configmap, policy-configmap-namespace, use-legacy-policy-config]
  removedGates: [
    BalanceAttachedNodeVolumes, BoundServiceAccountTokenVolume, CSIMigrationvSphereComplete,
    ExternalPolicyForExternalIP, LegacyNodeRoleBehavior, NodeDisruptionExclusion, NodeLease, SCTPSupport,
    ServiceAccountIssuerDiscovery, ServiceNodeExclusion, ServiceTopology, StartupProbe, SupportNodePidsLimit,
    SupportPodPidsLimit, Sysctls,
    ]
  gatesLockedOn: [
    CSIVolumeFSGroupPolicy, ConfigurableFSGroupPolicy, GenericEphemeralVolume, IPv6DualStack,
    IngressClassNamespacedParams, TTLAfterFinished,
    ]

- minor: "1.24"
  removedConfigs:
    - {kind: Policy, values: [audit.k8s.io/v1alpha1, audit.k8s.io/v1beta1]}
  removedFlags:
    kubelet: [
      cni-bin-dir, cni-cache-dir, cni-conf-dir, docker-endpoint, dynamic-config-dir,
      experimental-check-node-capabilities-before-mount, experimental-dockershim-root-directory,
      image-pull-progress-deadline, network-plugin, network-plugin-mtu, non-masquerade-cidr, really-crash-for-testing,
      ]
    kube-apiserver: [
      address, deserialization-cache-size, experimental-encryption-provider-config, insecure-bind-address,
      insecure-port, port, target-ram-mb,
      ]
    kube-controller-manager: [address, deployment-controller-sync-period, port]
    kube-scheduler: [address, port]
  removedKubeadmGates: [IPv6DualStack]
  removedGates: [
    CronJobControllerV2, EnableEquivalenceClassCache, ImmutableEphemeralVolumes, NamespaceDefaultLabelName,
    SetHostnameAsFQDN, StreamingProxyRedirects, ValidateProxyRedirects, WarningHeaders,
    ]
  gatesLockedOn: [
    CSIMigrationAzureDisk, CSIMigrationOpenStack, CSRDuration, ControllerManagerLeaderMigration,
    DefaultPodTopologySpread, EfficientWatchResumption, IndexedJob, NonPreemptingPriority, PodAffinityNamespaceSelector,
    PodOverhead, PreferNominatedNode, ServiceLBNodePortControl, ServiceLoadBalancerClass, SuspendJob,
    ]

- minor: "1.25"
  removedApis:
    - apiVersion: batch/v1beta1
      kinds: [CronJob]
      successor: batch/v1
    - apiVersion: discovery.k8s.io/v1beta1
      kinds: [EndpointSlice]
      successor: discovery.k8s.io/v1
      note: topology is now nodeName and zone
    - apiVersion: events.k8s.io/v1beta1
      kinds: [Event]
      successor: events.k8s.io/v1
      transient: true
    - apiVersion: node.k8s.io/v1beta1
      kinds: [RuntimeClass]
      successor: node.k8s.io/v1
    - apiVersion: policy/v1beta1
      kinds: [PodDisruptionBudget]
      successor: policy/v1
      note: an empty selector now selects every pod of the namespace
    - apiVersion: policy/v1beta1
      kinds: [Eviction]
      successor: policy/v1
      transient: true
    - apiVersion: policy/v1beta1
      kinds: [PodSecurityPolicy]
      note: Pod Security Admission takes its place
    - apiVersion: autoscaling/v2beta1
      kinds: [HorizontalPodAutoscaler]
      successor: autoscaling/v2
      note: targetAverageUtilization is now target.averageUtilization
  removedFlags:
    kubelet: [experimental-kernel-memcg-notification]
    kube-apiserver: [service-account-api-audiences]
    kube-controller-manager: [
      deleting-pods-burst, deleting-pods-qps, experimental-cluster-signing-duration, register-retry-count,
      ]
  removedAdmissionPlugins: [PodSecurityPolicy]
  removedGates: [
    CSIServiceAccountToken, ConfigurableFSGroupPolicy, EndpointSlice, EndpointSliceNodeName, EndpointSliceProxying,
    GenericEphemeralVolume, HugePageStorageMediumSize, IPv6DualStack, IngressClassNamespacedParams, RuntimeClass,
    StorageObjectInUseProtection, TTLAfterFinished, VolumeSubpath, VolumeSubpathEnvExpansion,
    WindowsEndpointSliceProxying,
    ]
  gatesLockedOn: [
    CSIInlineVolume, CSIMigration, CSIMigrationAWS, DaemonSetUpdateSurge, EphemeralContainers, IdentifyPodOS,
    LocalStorageCapacityIsolation, NetworkPolicyEndPort, StatefulSetMinReadySeconds,
    ]

- minor: "1.26"
  removedApis:
    - apiVersion: autoscaling/v2beta2
      kinds: [HorizontalPodAutoscaler]
      successor: autoscaling/v2
    - apiVersion: flowcontrol.apiserver.k8s.io/v1beta1
      kinds: [FlowSchema, PriorityLevelConfiguration]
      successor: flowcontrol.apiserver.k8s.io/v1beta2
  removedFlags:
    kubelet: [
      add-dir-header, alsologtostderr, log-backtrace-at, log-dir, log-file, log-file-max-size, logtostderr, one-output,
      skip-headers, skip-log-headers, stderrthreshold,
      ]
    kube-apiserver: [
      add-dir-header, alsologtostderr, log-backtrace-at, log-dir, log-file, log-file-max-size, logtostderr, one-output,
      skip-headers, skip-log-headers, stderrthreshold,
      ]
    kube-controller-manager: [
      add-dir-header, alsologtostderr, log-backtrace-at, log-dir, log-file, log-file-max-size, logtostderr, one-output,
      skip-headers, skip-log-headers, stderrthreshold,
      ]
    kube-scheduler: [
      add-dir-header, alsologtostderr, log-backtrace-at, log-dir, log-file, log-file-max-size, logtostderr, one-output,
      skip-headers, skip-log-headers, stderrthreshold,
      ]
  removedKubeadmGates: [UnversionedKubeletConfigMap]
  removedGates: [
    AllowInsecureBackendProxy, CSIMigrationOpenStack, CSIVolumeFSGroupPolicy, CSRDuration, DefaultPodTopologySpread,
    DynamicKubeletConfig, IndexedJob, NonPreemptingPriority, PodAffinityNamespaceSelector, PodDisruptionBudget,
    PodOverhead, PreferNominatedNode, SelectorIndex, ServiceLBNodePortControl, ServiceLoadBalancerClass, SuspendJob,
    ]
  gatesLockedOn: [CPUManager, CSIMigrationAzureFile, JobTrackingWithFinalizers]

- minor: "1.27"
  removedApis:
    - apiVersion: storage.k8s.io/v1beta1
      kinds: [CSIStorageCapacity]
      successor: storage.k8s.io/v1
  removedFlags:
    kubelet: [container-runtime, master-service-namespace]
    kube-apiserver: [master-service-namespace]
    kube-controller-manager: [enable-taint-manager, pod-eviction-timeout]
  removedGates: [
    CSIInlineVolume, CSIMigration, CSIMigrationAWS, CSIMigrationAzureDisk, ControllerManagerLeaderMigration,
    DaemonSetUpdateSurge, EphemeralContainers, ExpandCSIVolumes, ExpandInUsePersistentVolumes, ExpandPersistentVolumes,
    IdentifyPodOS, LocalStorageCapacityIsolation, NetworkPolicyEndPort, StatefulSetMinReadySeconds,
    ]
  gatesLockedOn: [
    CSIMigrationvSphere, CronJobTimeZone, DownwardAPIHugePages, GRPCContainerProbe, JobMutableNodeSchedulingDirectives,
    LegacyServiceAccountTokenNoAutoGeneration, OpenAPIV3, ProbeTerminationGracePeriod, RetroactiveDefaultStorageClass,
    SeccompDefault, ServerSideApply, ServerSideFieldValidation, TopologyManager,
    ]

- minor: "1.28"
  removedConfigs:
    - {kind: KubeSchedulerConfiguration, values: [kubescheduler.config.k8s.io/v1beta2]}
  removedFlags:
    kube-scheduler: [lock-object-name, lock-object-namespace]
  removedGates: [
    AdvancedAuditing, CSIMigrationGCE, CSIStorageCapacity, DelegateFSGroupToCSIDriver, DevicePlugins,
    DisableAcceleratorUsageMetrics, DryRun, EndpointSliceTerminatingCondition, KubeletCredentialProviders,
    MixedProtocolLBService, NetworkPolicyStatus, PodHasNetworkCondition, PodSecurity, ServiceIPStaticSubrange,
    ServiceInternalTrafficPolicy, UserNamespacesStatelessPodsSupport, WindowsHostProcessContainers,
    ]
  gatesLockedOn: [
    APISelfSubjectReview, ExpandedDNSConfig, IPTablesOwnershipCleanup, KubeletPodResources,
    KubeletPodResourcesGetAllocatable, LegacyServiceAccountTokenTracking, MinimizeIPTablesRestore,
    NodeOutOfServiceVolumeDetach, ProxyTerminatingEndpoints,
    ]
  gatesLockedOff: [ExperimentalHostUserNamespaceDefaulting]

- minor: "1.29"
  removedConfigs:
    - {kind: KubeSchedulerConfiguration, values: [kubescheduler.config.k8s.io/v1beta3]}
  removedApis:
    - apiVersion: flowcontrol.apiserver.k8s.io/v1beta2
      kinds: [FlowSchema, PriorityLevelConfiguration]
      successor: flowcontrol.apiserver.k8s.io/v1beta3
      note: assuredConcurrencyShares is now nominalConcurrencyShares
    - apiVersion: networking.k8s.io/v1alpha1
      kinds: [ClusterCIDR]
  removedGates: [
    CSIMigrationvSphere, CronJobTimeZone, DownwardAPIHugePages, GRPCContainerProbe, JobMutableNodeSchedulingDirectives,
    JobTrackingWithFinalizers, LegacyServiceAccountTokenNoAutoGeneration, MultiCIDRRangeAllocator, OpenAPIV3,
    ProbeTerminationGracePeriod, RetroactiveDefaultStorageClass, SeccompDefault, TopologyManager,
    ]
  gatesLockedOn: [
    APIListChunking, APIPriorityAndFairness, CSINodeExpandSecret, ConsistentHTTPGetHandlers,
    CustomResourceValidationExpressions, JobReadyPods, KMSv2, KMSv2KDF, ReadWriteOncePod, RemainingItemCount,
    ServiceNodePortStaticSubrange,
    ]

- minor: "1.30"
  removedConfigs:
    - {kind: KubeletConfiguration, values: [UnlimitedSwap]}
  removedFlags:
    kubelet: [azure-container-registry-config]
  removedAdmissionPlugins: [SecurityContextDeny]
  removedGates: [
    APISelfSubjectReview, CSIMigrationAzureFile, ExpandedDNSConfig, ExperimentalHostUserNamespaceDefaulting,
    IPTablesOwnershipCleanup, KubeletPodResources, KubeletPodResourcesGetAllocatable, LegacyServiceAccountTokenTracking,
    MinimizeIPTablesRestore, ProxyTerminatingEndpoints, RemoveSelfLink, SecurityContextDeny,
    ]
  gatesLockedOn: [
    AdmissionWebhookMatchConditions, AggregatedDiscoveryEndpoint, CloudDualStackNodeIPs, HPAContainerMetrics,
    LegacyServiceAccountTokenCleanUp, MinDomainsInPodTopologySpread, NewVolumeManagerReconstruction, PodHostIPs,
    PodSchedulingReadiness, StableLoadBalancerNodeSet, ValidatingAdmissionPolicy, ZeroLimitedNominalConcurrencyShares,
    ]

- minor: "1.31"
  removedFlags:
    kubelet: [iptables-drop-bit, iptables-masquerade-bit, keep-terminated-pod-volumes]
    kube-controller-manager: [
      horizontal-pod-autoscaler-downscale-delay, horizontal-pod-autoscaler-upscale-delay,
      volume-host-allow-local-loopback, volume-host-cidr-denylist,
      ]
  removedAdmissionPlugins: [PersistentVolumeLabel]
  removedKubeadmGates: [UpgradeAddonsBeforeControlPlane]
  removedGates: [
    APIPriorityAndFairness, CSIMigrationRBD, CSINodeExpandSecret, ConsistentHTTPGetHandlers,
    CustomResourceValidationExpressions, DefaultHostNetworkHostPortsInPodTemplates, InTreePluginAWSUnregister,
    InTreePluginAzureDiskUnregister, InTreePluginAzureFileUnregister, InTreePluginGCEUnregister,
    InTreePluginOpenStackUnregister, InTreePluginRBDUnregister, InTreePluginvSphereUnregister, JobReadyPods,
    ReadWriteOncePod, ServiceNodePortStaticSubrange, SkipReadOnlyValidationGCE,
    ]
  gatesLockedOn: [
    AppArmor, AppArmorFields, DevicePluginCDIDevices, DisableCloudProviders, DisableKubeletCloudCredentialProviders,
    ElasticIndexedJob, JobPodFailurePolicy, KubeProxyDrainingTerminatingNodes, LogarithmicScaleDown,
    PDBUnhealthyPodEvictionPolicy, PersistentVolumeLastPhaseTransitionTime, PodDisruptionConditions,
    StatefulSetStartOrdinal,
    ]
  newGates: [
    AnonymousAuthConfigurableEndpoints, AuthorizeNodeWithSelectors, AuthorizeWithSelectors, ConcurrentWatchObjectDecode,
    CoordinatedLeaderElection, DisableAllocatorDualWrite, ImageVolume, ReloadKubeletServerCertificateFile,
    ResilientWatchCacheInitialization, ResourceHealthStatus, SupplementalGroupsPolicy,
    WatchCacheInitializationPostStartHook,
    ]

- minor: "1.32"
  removedConfigs:
    - {kind: KubeSchedulerConfiguration, values: [AzureDiskLimits, CinderLimits, EBSLimits, GCEPDLimits]}
  removedApis:
    - apiVersion: flowcontrol.apiserver.k8s.io/v1beta3
      kinds: [FlowSchema, PriorityLevelConfiguration]
      successor: flowcontrol.apiserver.k8s.io/v1
    - apiVersion: admissionregistration.k8s.io/v1alpha1
      kinds: [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding]
      successor: admissionregistration.k8s.io/v1
    - apiVersion: resource.k8s.io/v1alpha3
      kinds: [PodSchedulingContext]
    - apiVersion: coordination.k8s.io/v1alpha1
      kinds: [LeaseCandidate]
  narrowedFlags:
    kubelet: {cloud-provider: ["", external], runonce: ["false"]}
    kube-controller-manager: {cloud-provider: ["", external]}
  removedGates: [
    CloudDualStackNodeIPs, DRAControlPlaneController, HPAContainerMetrics, KMSv2, KMSv2KDF,
    LegacyServiceAccountTokenCleanUp, MinDomainsInPodTopologySpread, NewVolumeManagerReconstruction,
    NodeOutOfServiceVolumeDetach, PodHostIPs, ServerSideApply, ServerSideFieldValidation, StableLoadBalancerNodeSet,
    ValidatingAdmissionPolicy, ZeroLimitedNominalConcurrencyShares,
    ]
  gatesLockedOn: [
    ComponentSLIs, CronJobsScheduledAnnotation, CustomResourceFieldSelectors, LoadBalancerIPMode, MemoryManager,
    PodIndexLabel, RetryGenerateName, ServiceAccountTokenJTI, ServiceAccountTokenNodeBindingValidation,
    ServiceAccountTokenPodNodeInfo, SizeMemoryBackedVolumes, StatefulSetAutoDeletePVC, StrictCostEnforcementForVAP,
    StrictCostEnforcementForWebhooks, StructuredAuthorizationConfiguration,
    ]
  gatesLockedOff: [AllowServiceLBStatusOnNonLB]
  newGates: [
    AllowUnsafeMalformedObjectDeletion, BtreeWatchCache, CBORServingAndStorage, ComponentFlagz, ComponentStatusz,
    DRAAdminAccess, DRAResourceClaimDeviceStatus, ExternalServiceAccountTokenSigner,
    InPlacePodVerticalScalingAllocatedStatus, InPlacePodVerticalScalingExclusiveCPUs, KubeletCrashLoopBackOffMax,
    KubeletFineGrainedAuthz, PodLevelResources, PodLifecycleSleepActionAllowZero, PodLogsQuerySplitStreams,
    RelaxedDNSSearchValidation, RemoteRequestHeaderUID, SELinuxChangePolicy, SchedulerAsyncPreemption,
    ServiceAccountNodeAudienceRestriction, SystemdWatchdog, WindowsCPUAndMemoryAffinity, WindowsGracefulNodeShutdown,
    ]

- minor: "1.33"
  removedApis:
    - apiVersion: authentication.k8s.io/v1beta1
      kinds: [SelfSubjectReview]
      successor: authentication.k8s.io/v1
      transient: true
  removedFlags:
    kube-apiserver: [cloud-config, cloud-provider]
  removedKubeadmGates: [EtcdLearnerMode]
  removedGates: [
    APIListChunking, AdmissionWebhookMatchConditions, AggregatedDiscoveryEndpoint, AppArmor, AppArmorFields, CPUManager,
    DisableCloudProviders, DisableKubeletCloudCredentialProviders, EfficientWatchResumption, JobPodFailurePolicy,
    KubeProxyDrainingTerminatingNodes, PDBUnhealthyPodEvictionPolicy, PersistentVolumeLastPhaseTransitionTime,
    RemainingItemCount, VolumeCapacityPriority, WatchBookmark,
    ]
  gatesLockedOn: [
    AnyVolumeDataSource, BtreeWatchCache, CPUManagerPolicyOptions, CRDValidationRatcheting, CSIMigrationPortworx,
    HonorPVReclaimPolicy, JobBackoffLimitPerIndex, JobSuccessPolicy, MatchLabelKeysInPodAffinity, NFTablesProxyMode,
    NodeInclusionPolicyInPodTopologySpread, RecursiveReadOnlyMounts, ServiceAccountTokenNodeBinding,
    ServiceTrafficDistribution, SidecarContainers, TopologyAwareHints,
    ]
  gatesLockedOff: [WatchFromStorageWithoutResourceVersion]
  newGates: [
    AllowParsingUserUIDFromCertAuth, ContainerStopSignals, DRADeviceTaints, DRAPartitionableDevices, DRAPrioritizedList,
    DeclarativeValidation, DeclarativeValidationTakeover, DeploymentReplicaSetTerminatingReplicas,
    DisableCPUQuotaWithExclusiveCPUs, HPAConfigurableTolerance, KubeletEnsureSecretPulledImages, KubeletPSI,
    KubeletServiceAccountTokenForCredentialProviders, ListFromCacheSnapshot, MutableCSINodeAllocatableCount,
    PodObservedGenerationTracking, PodTopologyLabelsAdmission, PreferSameTrafficDistribution,
    ReduceDefaultCrashLoopBackOffDecay, SchedulerPopFromBackoffQ, StorageCapacityScoring,
    StreamingCollectionEncodingToJSON, StreamingCollectionEncodingToProtobuf, StrictIPCIDRValidation,
    ]

- minor: "1.34"
  removedConfigs:
    - kind: Pod
      keys: [
        configMap, configMapKeyRef, configMapRef, imagePullSecrets, persistentVolumeClaim, secret, secretKeyRef, secretRef,
        serviceAccountName,
        ]
  removedApis:
    - apiVersion: admissionregistration.k8s.io/v1beta1
      kinds: [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding]
      successor: admissionregistration.k8s.io/v1
    - apiVersion: resource.k8s.io/v1alpha3
      kinds: [DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice]
      successor: resource.k8s.io/v1
  removedFlags:
    kubelet: [cloud-config, register-schedulable]
  removedGates: [
    DevicePluginCDIDevices, ElasticIndexedJob, LegacySidecarContainers, PodDisruptionConditions,
    StatefulSetStartOrdinal,
    ]
  gatesLockedOn: [
    APIServerTracing, AnonymousAuthConfigurableEndpoints, AuthorizeNodeWithSelectors, AuthorizeWithSelectors,
    ConsistentListFromCache, JobPodReplacementPolicy, KubeletCgroupDriverFromCRI, KubeletTracing,
    MultiCIDRServiceAllocator, NodeSwap, OrderedNamespaceDeletion, PodLifecycleSleepAction,
    PodLifecycleSleepActionAllowZero, ProbeHostPodSecurityStandards, RecoverVolumeExpansionFailure,
    RelaxedDNSSearchValidation, RelaxedEnvironmentVariableValidation, ResilientWatchCacheInitialization,
    SchedulerQueueingHints, SeparateTaintEvictionController, StreamingCollectionEncodingToJSON,
    StreamingCollectionEncodingToProtobuf, StructuredAuthenticationConfiguration, WinDSR, WinOverlay,
    ]
  newGates: [
    ClearingNominatedNodeNameAfterBinding, ContainerRestartRules, DRAConsumableCapacity, DRADeviceBindingConditions,
    DRAExtendedResource, DRASchedulerFilterTimeout, DetectCacheInconsistency, EnvFiles, HostnameOverride,
    InPlacePodVerticalScalingExclusiveMemory, MatchLabelKeysInPodTopologySpreadSelectorMerge,
    NominatedNodeNameForExpectation, PodCertificateRequest, PreventStaticPodAPIReferences,
    ProbeHostPodSecurityStandards, RelaxedServiceNameValidation, SchedulerAsyncAPICalls, SizeBasedListCostEstimate,
    StructuredAuthenticationConfigurationEgressSelector, TokenRequestServiceAccountUIDValidation,
    ]

- minor: "1.35"
  removedApis:
    - apiVersion: storage.k8s.io/v1alpha1
      kinds: [VolumeAttributesClass]
      successor: storage.k8s.io/v1
    - apiVersion: storagemigration.k8s.io/v1alpha1
      kinds: [StorageVersionMigration]
      successor: storagemigration.k8s.io/v1beta1
  removedFlags:
    kubelet: [pod-infra-container-image]
  removedKubeadmGates: [WaitForAllControlPlaneComponents]
  removedGates: [
    AllowServiceLBStatusOnNonLB, ComponentSLIs, CronJobsScheduledAnnotation, LoadBalancerIPMode, PodIndexLabel,
    ProbeHostPodSecurityStandards, SizeMemoryBackedVolumes, StatefulSetAutoDeletePVC, StrictCostEnforcementForVAP,
    StrictCostEnforcementForWebhooks, UserNamespacesPodSecurityStandards,
    ]
  gatesLockedOn: [
    AggregatedDiscoveryRemoveBetaType, DisableAllocatorDualWrite, DynamicResourceAllocation, ExecProbeTimeout,
    ImageMaximumGCAge, InPlacePodVerticalScaling, JobManagedBy, PodObservedGenerationTracking,
    PreferSameTrafficDistribution, SupplementalGroupsPolicy, SystemdWatchdog, TopologyManagerPolicyOptions,
    ]
  gatesLockedOff: [AllowOverwriteTerminationGracePeriodSeconds]
  newGates: [
    AuthorizePodWebsocketUpgradeCreatePermission, CRDObservedGenerationTracking, CSIServiceAccountTokenSecrets,
    CloudControllerManagerWatchBasedRoutesReconciliation, ConstrainedImpersonation, DRADeviceTaintRules,
    GenericWorkload, ImageVolumeWithDigest, InPlacePodLevelResourcesVerticalScaling, MutablePVNodeAffinity,
    MutablePodResourcesForSuspendedJobs, MutableSchedulingDirectivesForSuspendedJobs, NodeDeclaredFeatures,
    OpportunisticBatching, RestartAllContainersOnContainerExits, StructuredAuthenticationConfigurationJWKSMetrics,
    TaintTolerationComparisonOperators, UserNamespacesHostNetworkSupport, VolumeLimitScaling,
    ]

- minor: "1.36"
  removedConfigs:
    - {kind: WebhookAdmission, values: [apiserver.config.k8s.io/v1alpha1]}
  removedApis:
    - apiVersion: scheduling.k8s.io/v1alpha1
      kinds: [Workload]
  removedKubeadmGates: [ControlPlaneKubeletLocalMode]
  removedGates: [
    CSIMigrationPortworx, HonorPVReclaimPolicy, InPlacePodVerticalScalingAllocatedStatus,
    InTreePluginPortworxUnregister, MemoryManager, ServiceTrafficDistribution, StructuredAuthorizationConfiguration,
    TopologyAwareHints, WatchFromStorageWithoutResourceVersion,
    ]
  gatesLockedOn: [
    CSIServiceAccountTokenSecrets, DRAAdminAccess, DeclarativeValidation, DisableNodeKubeProxyVersion,
    ExternalServiceAccountTokenSigner, ImageVolume, KubeletFineGrainedAuthz, KubeletPSI,
    KubeletPodResourcesDynamicResources, KubeletPodResourcesGet, MutableCSINodeAllocatableCount, NodeLogQuery,
    ProcMountType, SELinuxChangePolicy, SELinuxMountReadWriteOncePod, UserNamespacesSupport, VolumeAttributesClass,
    ]
  gatesLockedOff: [GitRepoVolumeDriver, SeparateCacheWatchRPC]
  newGates: [
    CRIListStreaming, ControllerManagerReleaseLeaderElectionLockOnExit, DRAListTypeAttributes,
    DRANodeAllocatableResources, DRAResourceClaimGranularStatusAuthorization, DRAResourcePoolStatus,
    DRAWorkloadResourceClaims, DeclarativeValidationBeta, ExtendWebSocketsToKubelet,
    InPlacePodVerticalScalingInitContainers, ManifestBasedAdmissionControlConfig, NativeHistograms, PLEGOnDemandRelist,
    PersistentVolumeClaimUnusedSinceTime, PodLevelResourceManagers, PodsAPI, ReloadKubeletClientCAFile,
    ResourceHealthStatusMessage, ShardedListAndWatch, StaleControllerConsistencyDaemonSet,
    StaleControllerConsistencyJob, StaleControllerConsistencyReplicaSet, StaleControllerConsistencyStatefulSet,
    TopologyAwareWorkloadScheduling, WorkloadWithJob,
    ]

- minor: "1.37"
  removedConfigs:
    - {kind: ClusterConfiguration, values: [kubeadm.k8s.io/v1beta3]}
    - {kind: InitConfiguration, values: [kubeadm.k8s.io/v1beta3]}
    - {kind: JoinConfiguration, values: [kubeadm.k8s.io/v1beta3]}
  removedApis:
    - apiVersion: networking.k8s.io/v1beta1
      kinds: [IPAddress, ServiceCIDR]
      successor: networking.k8s.io/v1
    - apiVersion: storage.k8s.io/v1beta1
      kinds: [VolumeAttributesClass]
      successor: storage.k8s.io/v1
    - apiVersion: certificates.k8s.io/v1alpha1
      kinds: [ClusterTrustBundle]
      successor: certificates.k8s.io/v1beta1
    - apiVersion: scheduling.k8s.io/v1alpha2
      kinds: [PodGroup, Workload]
      successor: scheduling.k8s.io/v1beta1
  removedFlags:
    kubelet: [
      application-metrics-count-limit, boot-id-file, container-hints, containerd, containerd-namespace,
      enable-load-reader, event-storage-age-limit, event-storage-event-limit, global-housekeeping-interval,
      log-cadvisor-usage, machine-id-file, storage-driver-buffer-duration, storage-driver-db, storage-driver-host,
      storage-driver-password, storage-driver-secure, storage-driver-table, storage-driver-user,
      ]
    kube-controller-manager: [concurrent-service-syncs]
  removedKubeadmGates: [NodeLocalCRISocket, PublicKeysECDSA]
  removedGates: [
    APIServerTracing, AnonymousAuthConfigurableEndpoints, AnyVolumeDataSource, AuthorizeNodeWithSelectors,
    AuthorizeWithSelectors, BtreeWatchCache, ConsistentListFromCache, GangScheduling, JobBackoffLimitPerIndex,
    JobPodReplacementPolicy, JobSuccessPolicy, LogarithmicScaleDown, OrderedNamespaceDeletion, PodLifecycleSleepAction,
    PodLifecycleSleepActionAllowZero, PreventStaticPodAPIReferences, RelaxedDNSSearchValidation,
    ResilientWatchCacheInitialization, RetryGenerateName, SchedulerQueueingHints, SidecarContainers,
    StreamingCollectionEncodingToJSON, StreamingCollectionEncodingToProtobuf, StructuredAuthenticationConfiguration,
    WorkloadAwarePreemption,
    ]
  gatesLockedOn: [
    DRAExtendedResource, DRAPrioritizedList, DRAResourceClaimDeviceStatus, DisableCPUQuotaWithExclusiveCPUs,
    HPAConfigurableTolerance, HostnameOverride, InPlacePodVerticalScalingInitContainers, NodeDeclaredFeatures,
    PLEGOnDemandRelist, PodReadyToStartContainersCondition, RelaxedServiceNameValidation,
    WatchCacheInitializationPostStartHook,
    ]
  gatesLockedOff: [DeclarativeValidationTakeover]
  newGates: [
    APIServerWebhookAuthenticationToken, AtomicWriteVolumeUserFields, CompositePodGroup,
    ConsistentListFromCacheSkipTimeoutFallback, DRADerivedAttributes, DRADeviceCompatibilityGroups,
    DRAFractionalCapacityRange, DRAOptionalNodeOperations, DRAPartitionableDevicesType, DefaultPodSysctls,
    EmptyDirVolumeMode, EtcdRangeStream, EvictionRequestAPI, ExcludeAdmissionWebhookVirtualResources,
    GRPCContainerProbeTLS, H2CContainerProbe, HPAGeneration, HPAOptimizedSelectorStore, HugepageAwareEviction,
    InPlacePodVerticalScalingMemoryBackedVolumes, InPlacePodVerticalScalingSchedulerPreemption,
    InterPodAffinityHostnameFastPath, KubeProxyNFTablesLocalhostNodePorts, KubeletAllocatedPodsEndpoint,
    NFTablesNetlink, NodeControllerLeaseCircuitBreaker, NodeLifecycleConditions, PodGroupPreemptionPolicy,
    PodLevelResourcesFixDefaulting, PodLevelResourcesFixKubeletQOSClass, SchedulerPreQueueingHints,
    StaleControllerConsistencyHPA, StatefulSetRecreateStrategy, VolumeBindMountOptions, WatchListCompression,
    WebhookRoundTripLoadBalancing,
    ]
