//! The codes of findings. Each has an entry in docs/reference/findings.md.

use jiff::Timestamp;
use refit_crds::{
    finding::{Finding, Severity},
    parse::Malformed,
    wording::{Text, text},
};
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum Code {
    TemplateNotMapped,
    TemplateMissing,
    TemplateAmbiguous,
    TemplateWrongVersion,
    TemplateUnverified,
    TemplateTie,
    TemplateOutdated,
    KeyIgnored,
    ProviderNotFound,
    NamespaceNotAllowed,
    PlacementNotAllowed,
    ReceiverUnusable,
    ClusterNotFound,
    DuplicateUpgrade,
    Malformed,
    Unsupported,
    Downgrade,
    UnknownGroup,
    MachineTemplateMissing,
    ImageFieldUnknown,
    ImageIdUnknown,
    EntryIncomplete,
    SuffixMismatch,
    PatchAssumed,
    FlavorNeeded,
    RotationSideEffect,
    WrongKubelet,
    MachineStalled,
    FieldConflict,
    HoldUnavailable,
    UnguardedRollout,
    ScaleUpHeld,
    NotChecked,
    WriteRefused,
    ReleaseAwaited,
    VersionNotSupported,
    SparesUnavailable,
    QuorumAtRisk,
    DeletionHeld,
    MachinesLost,
    WorkloadUnreachable,
    StrayMachines,
    TemplateSuspect,
    TemplateFailed,
    PatchAvailable,
    TargetGivenUp,
    MachineTemplateUnused,
    GateWorkloadMissing,
    TaskFailed,
    AddOnOutOfRange,
    AddOnFollowsMinor,
    AddOnUnknown,
    ChartExcludesVersion,
    AddOnNotFound,
    AddOnNotMoved,
    AddOnFailed,
    NoBackup,
    BackupUnavailable,
    BackupFailed,
    RemovedApi,
    RemovedFlag,
    RemovedGate,
    LockedGate,
    UnknownGate,
    UnknownMinor,
    RemovedConfig,
    RefusedLabel,
    RetiredSource,
    VersionInBootstrap,
    ClusterApiTooOld,
    EtcdPath,
    TagPinned,
    DnsStays,
    BudgetBlocksDrain,
    ControlPlaneUnhealthy,
    NoRoomForSurge,
    DeprecatedApi,
    RewriteWithoutRegex,
    PassthroughDefaultBackend,
    IngressClassAnnotation,
    IngressClassConflict,
    IngressNginxRetired,
    ProofFailed,
    ProofRequired,
    TemplateUnfit,
    CgroupV1,
    RuntimeTooOld,
    KernelTooOld,
    NextNodeUnfit,
    HandoffOverdue,
    StartupTaintMissing,
    NodeChangeUnapproved,
    CertificatesExpiring,
    EncryptionKeysMissing,
    CanaryFailed,
    StepOverdue,
    ImageFailed,
    WindowInvalid,
    RollbackUnsafe,
    ConsentNeeded,
    SourceMissing,
    InPlaceUnavailable,
    InPlaceRefused,
    InPlaceFailed,
    HostUnusable,
    PlatformRefused,
    TemplateLacksProgram,
    TemplateWrongProgram,
    TemplateBootsCgroupV1,
    TemplateRuntimeUnfit,
    TemplateLacksImage,
    TemplateUnitDisabled,
    TemplateKernelSetting,
    TemplateSwapOn,
    TemplateCloudInitOff,
    TemplateDatasourceOrder,
    TemplateRecordDiffers,
    TemplateFirewallOn,
    TemplateKeepsIdentity,
    TemplateHasJoined,
    SettingTie,
    SettingUnusable,
    ReservationMissing,
    SecretUnusable,
}

impl Code {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn blocker(self, subject: impl ToString, message: Text, remedy: Text) -> Finding {
        Finding::new(
            self.name(),
            Severity::Blocker,
            subject.to_string(),
            message,
            remedy,
        )
    }

    pub fn warning(self, subject: impl ToString, message: Text, remedy: Text) -> Finding {
        as_warning(self.blocker(subject, message, remedy))
    }

    pub fn info(self, subject: impl ToString, message: Text, remedy: Text) -> Finding {
        Finding {
            severity: Severity::Info,
            ..self.blocker(subject, message, remedy)
        }
    }
}

/// The same finding where it stops nothing.
pub fn as_warning(finding: Finding) -> Finding {
    Finding {
        severity: finding.severity.max(Severity::Warning),
        ..finding
    }
}

pub fn malformed(error: &Malformed) -> Finding {
    Code::Malformed.blocker(
        &error.subject,
        Text::quote(error),
        text!("Correct the object."),
    )
}

/// The gravest first, each once.
pub fn tidy(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.severity);
    let mut seen = std::collections::BTreeSet::new();
    findings.retain(|finding| {
        seen.insert((
            finding.code.clone(),
            finding.subject.clone(),
            finding.message.clone(),
        ))
    });
    findings
}

/// Coarse on purpose: the text is in status, which should not change every second.
pub fn elapsed(since: Timestamp, now: Timestamp) -> String {
    duration(since, now).into()
}

/// The same for a finding.
pub fn duration(since: Timestamp, now: Timestamp) -> Text {
    match now.duration_since(since).as_mins() {
        ..1 => text!("under a minute"),
        minutes @ ..60 => text!("{minutes} min", minutes),
        minutes => text!(
            "{hours} h {minutes} min",
            hours = minutes / 60,
            minutes = minutes % 60
        ),
    }
}
