//! Labels, annotations and finalizers. Users' objects carry these, so none may change.

/// The field manager of every write.
pub const MANAGER: &str = "refit";
/// On a RefitMachine, SpareVM or TemplateProof until its VM is gone, on a provider while a machine or a spare has a VM
/// there, and on a ClusterUpgrade while it has holds and guards to lift.
pub const FINALIZER: &str = "refit.dev/cleanup";
/// On a RefitMachine: `namespace/name` of the provider that holds its VM.
pub const PROVIDER_ANNOTATION: &str = "refit.dev/provider";
/// On a RefitMachine: the host that was chosen for it, recorded before the host is claimed.
pub const PLACEMENT_ANNOTATION: &str = "refit.dev/placement";
/// On a RefitMachine: the SpareVM whose VM it took over. The VM's name and marker follow from this name.
pub const SPARE_ANNOTATION: &str = "refit.dev/spare";
/// On a ClusterUpgrade: the [`crate::release::Offer`] that it was given last.
pub const RELEASE_ANNOTATION: &str = "refit.dev/release";
/// On a Cluster with a topology: each group's roll, since Refit writes nothing that the topology owns.
pub const ROLLS_ANNOTATION: &str = "refit.dev/rolls";
/// On a NodeConfigItem: the user who created it in the console.
pub const CREATED_BY_ANNOTATION: &str = "refit.dev/created-by";
/// On a NodeConfigItem: the user who last changed it in the console.
pub const CHANGED_BY_ANNOTATION: &str = "refit.dev/changed-by";
/// On the pod of the manager that leads.
pub const LEADER_LABEL: &str = "refit.dev/leader";
/// On a Machine while its node is upgraded in place: when that began.
pub const UPGRADING_ANNOTATION: &str = "refit.dev/upgrading";
/// The ExtensionConfig that registers the in-place hooks.
pub const EXTENSION: &str = "refit";
/// With a VM's marker, on a provider and its Secret while a template proof has that VM.
pub const PROOF_FINALIZER_PREFIX: &str = "refit.dev/proof-";
/// The same while a NodeImage may have an upload or a VM on the platform.
pub const IMAGE_FINALIZER_PREFIX: &str = "refit.dev/image-";
/// On a NodeImage: its first UID. Its template's marker follows from this.
pub const IMAGE_ID_ANNOTATION: &str = "refit.dev/image-id";
/// On a NodeImage whose template has been finished: its own name.
pub const IMAGE_MADE_ANNOTATION: &str = "refit.dev/made";
/// On a NodeImage whose template is to be deleted: since when.
pub const WITHDRAWN_ANNOTATION: &str = "refit.dev/withdrawn";
/// On a NodeImage that a release has asked for. It reaches clusters with the release, and never through the map.
pub const RELEASE_IMAGE_LABEL: &str = "refit.dev/release-image";
/// With a digest of a provider's name, on its Secret for as long as the provider has [`FINALIZER`].
pub const LOGIN_FINALIZER_PREFIX: &str = "refit.dev/login-";
/// On a TemplateProof, a NodeImage or a provider: the Secret that carries its finalizer.
pub const LOGIN_ANNOTATION: &str = "refit.dev/login";
/// On a node group: the [`crate::roll::Roll`] that Refit last started.
pub const ROLL_ANNOTATION: &str = "refit.dev/roll";
/// On a Cluster: its [`crate::history::History`].
pub const HISTORY_ANNOTATION: &str = "refit.dev/history";
/// On a Cluster: its [`crate::record::Record`].
pub const RECORD_ANNOTATION: &str = "refit.dev/record";
/// On a Cluster: its [`crate::logbook::Logbook`].
pub const LOGBOOK_ANNOTATION: &str = "refit.dev/logbook";
/// On a ClusterUpgrade: each new value asks for a backup.
pub const BACKUP_ANNOTATION: &str = "refit.dev/backup";
/// On an InfrastructureProvider: each new value has the platform's templates listed at once.
pub const REFRESH_ANNOTATION: &str = "refit.dev/refresh";
/// On a ClusterUpgrade: who made its latest writes, a line to each.
pub const WRITERS_ANNOTATION: &str = "refit.dev/writers";
/// The admission policy that checks [`WRITERS_ANNOTATION`].
pub const WRITERS_POLICY: &str = "writers.refit.dev";
/// Only an approver may write a ClusterUpgrade's annotations that start so.
pub const APPROVAL_PREFIX: &str = "refit.dev/approve";
/// On a KubeadmConfigTemplate whose startup taint Refit added, and so may remove.
pub const TAINT_ANNOTATION: &str = "refit.dev/startup-taint";
/// On a Machine: the renewal of its certificates that Cluster API has been told of.
pub const RENEWAL_ANNOTATION: &str = "refit.dev/certificates-renewed";
/// On the agent's DaemonSet: a digest of all that the manager installed.
pub const INSTALLED_ANNOTATION: &str = "refit.dev/installed";
/// On an old control plane Machine, and on any that is to be upgraded in place: the admission policy refuses its deletion.
pub const HOLD_ANNOTATION: &str = "refit.dev/hold";
/// On a control plane Machine: the admission policy refuses its deletion while Cluster API calls it outdated.
pub const GUARD_ANNOTATION: &str = "refit.dev/guard";
/// On a MachineSet: the admission policy refuses to shrink it below this count, or for [`DESIRED`] below the
/// replicas of its MachineDeployment.
pub const FLOOR_ANNOTATION: &str = "refit.dev/min-replicas";
pub const DESIRED: &str = "desired";
/// On a MachineSet: the admission policy refuses to grow it past this count.
pub const CEILING_ANNOTATION: &str = "refit.dev/max-replicas";
/// On a group: the admission policy refuses to lower its version below this. On a Cluster, the same for a new group.
pub const MIN_VERSION_ANNOTATION: &str = "refit.dev/min-version";
/// On a group or a Cluster, likewise: the machine templates, with commas between, that Refit's copies have replaced.
pub const REPLACED_ANNOTATION: &str = "refit.dev/replaced-templates";
/// On a Machine: the version at which its node was seen to work. Unlike a condition, it outlasts a move or a restore.
pub const PROVEN_ANNOTATION: &str = "refit.dev/proven";
/// On a ClusterUpgrade that is being deleted, by a person: with "true", it lifts its holds and goes at once.
pub const LIFT_HOLDS_ANNOTATION: &str = "refit.dev/lift-holds";
/// The admission policy that enforces [`HOLD_ANNOTATION`].
pub const HOLD_POLICY: &str = "hold.refit.dev";
/// The Machine condition, and readiness gate, that says that a new node passed its check.
pub const NODE_CHECKED: &str = "refit.dev/NodeChecked";
/// On a machine template that Refit made: its own name, which a copy made by hand does not match.
pub const COPY_LABEL: &str = "refit.dev/copy";
/// On Refit's copy of a ClusterClass: the class that it follows.
pub const BASE_CLASS_ANNOTATION: &str = "refit.dev/base-class";
/// On the same: a digest of its spec.
pub const DIGEST_ANNOTATION: &str = "refit.dev/digest";

/// Cluster API's own keys.
pub mod capi {
    pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
    pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
    pub const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
    pub const POOL_NAME: &str = "cluster.x-k8s.io/pool-name";
    pub const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";
    pub const TOPOLOGY_NAME: &str = "topology.cluster.x-k8s.io/deployment-name";
    pub const TOPOLOGY_POOL_NAME: &str = "topology.cluster.x-k8s.io/pool-name";
    pub const TOPOLOGY_OWNED: &str = "topology.cluster.x-k8s.io/owned";
    pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
    pub const DEFER_UPGRADE: &str = "topology.cluster.x-k8s.io/defer-upgrade";
    pub const SKIP_VERSION_CHECK: &str =
        "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";
    pub const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";
    pub const CONTROL_PLANE_NAME: &str = "cluster.x-k8s.io/control-plane-name";
    pub const UPDATE_IN_PROGRESS: &str =
        "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
    /// On a Node.
    pub const MACHINE: &str = "cluster.x-k8s.io/machine";
    pub const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-name";
    pub const PAUSED: &str = "cluster.x-k8s.io/paused";
    pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
    pub const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
    pub const SKIP_PREFLIGHT: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
    pub const CERTIFICATES_EXPIRY: &str = "machine.cluster.x-k8s.io/certificates-expiry";
    pub const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
    pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
    /// CRD labels that list a provider's API versions, newest contract first.
    pub const CONTRACTS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
    pub const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
}
