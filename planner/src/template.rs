//! Whether a VM or a disk image is fit to be the template of a Kubernetes version.

use std::collections::{BTreeMap, BTreeSet};

use refit_crds::{
    finding::Finding,
    source::Program,
    version::Version,
    wording::{Text, text},
};

use crate::findings::{Code, as_warning, tidy};

pub const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
/// Each is set to 1. kubeadm insists on the first.
pub const SYSCTLS: [&str; 3] = [
    "net.ipv4.ip_forward",
    "net.bridge.bridge-nf-call-iptables",
    "net.bridge.bridge-nf-call-ip6tables",
];
pub const UNIFIED: &str = "systemd.unified_cgroup_hierarchy";

/// From this minor on, the kubelet does not start on cgroup v1.
const FIRST_WITHOUT_CGROUP_V1: u64 = 35;
/// The distributions of both families made cgroup v2 their default at about this systemd.
const FIRST_UNIFIED_SYSTEMD: u32 = 247;

fn prepare() -> Text {
    text!("Run refit-agent prepare-template.")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Found {
    #[default]
    Absent,
    /// It is there, and its version cannot be told.
    Unreadable,
    At(Version),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cgroups {
    /// The kernel arguments of the next boot.
    pub boot_arguments: String,
    /// Of a running VM: its kernel arguments, and whether it is on cgroup v2.
    pub running: Option<(String, bool)>,
    pub systemd: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Containerd {
    /// Why its configuration cannot be read.
    pub unreadable: Option<String>,
    pub cri_disabled: bool,
    pub systemd_cgroup: bool,
    pub sandbox_image: Option<String>,
    /// Of a running VM: what it said instead of answering.
    pub silent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub programs: BTreeMap<Program, Found>,
    pub cgroups: Cgroups,
    /// None if it is not installed.
    pub containerd: Option<Containerd>,
    /// Each image that kubeadm needs, and whether it is there. None if that cannot be told.
    pub images: Option<Vec<(String, bool)>>,
    /// The units of the kubelet, containerd and cloud-init that do not start at boot.
    pub disabled_units: Vec<String>,
    /// What a boot loads and sets.
    pub modules: BTreeSet<String>,
    pub sysctls: BTreeMap<String, String>,
    pub swap: Vec<String>,
    pub has_cloud_init: bool,
    /// Files that keep cloud-init from running the bootstrap data.
    pub cloud_init_off: Vec<String>,
    /// Whether it has VMware's tools, and cloud-init may try the OVF datasource before VMware's.
    pub may_prefer_ovf: bool,
    pub has_agent: bool,
    /// The version that the record states.
    pub record: Found,
    /// Files that every clone would share, and should not.
    pub identity: Vec<String>,
    /// The units of firewalls that start at boot.
    pub firewalls: Vec<String>,
    /// Files of a node that has joined a cluster.
    pub membership: Vec<String>,
}

impl Cgroups {
    /// Whether the next boot has cgroup v2.
    pub fn is_unified(&self) -> Option<bool> {
        let by_default = self
            .running
            .as_ref()
            .filter(|(arguments, _)| asks_for_v2(arguments).is_none());
        asks_for_v2(&self.boot_arguments)
            .or(by_default.map(|(_, unified)| *unified))
            .or(self.systemd.map(|version| version >= FIRST_UNIFIED_SYSTEMD))
    }
}

/// The last mention wins, as in systemd.
fn asks_for_v2(arguments: &str) -> Option<bool> {
    arguments
        .split([' ', '\t', '\n', '"', '\''])
        .rev()
        .find_map(|word| match word.strip_prefix(UNIFIED)? {
            "" => Some(true),
            value => {
                Some(!["0", "no", "n", "false", "f", "off"].contains(&value.strip_prefix('=')?))
            }
        })
}

/// The sandbox image among those that kubeadm lists.
pub fn pause_image<'a>(images: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    images.into_iter().find(|image| image.contains("/pause:"))
}

pub fn check(facts: &Facts, version: &Version) -> Vec<Finding> {
    let mut findings: Vec<_> = Program::ALL
        .into_iter()
        .filter_map(|it| program(facts, it, version))
        .collect();
    findings.extend(cgroups(&facts.cgroups, version));
    findings.extend(runtime(facts));
    findings.extend(system(facts));
    findings.extend(leftovers(facts, version));
    tidy(findings)
}

fn absent(name: impl std::fmt::Display) -> Finding {
    Code::TemplateLacksProgram.blocker(&name, text!("{name} is not installed", name), prepare())
}

fn program(facts: &Facts, program: Program, version: &Version) -> Option<Finding> {
    let finding = match facts.programs.get(&program).unwrap_or(&Found::Absent) {
        Found::Absent => absent(program),
        Found::Unreadable => {
            let message = text!(
                "{program} is there, but its version cannot be read",
                program
            );
            Code::TemplateWrongProgram.blocker(program, message, prepare())
        }
        Found::At(found) if version.is_reported_as(&found.to_string()) => return None,
        Found::At(found) => {
            let remedy = text!(
                "Prepare the template for {version}, or map it to {found}.",
                version,
                found
            );
            Code::TemplateWrongProgram.blocker(
                program,
                text!(
                    "{program} is {found}, not {version}",
                    program,
                    found,
                    version
                ),
                remedy,
            )
        }
    };
    // A node joins without kubectl.
    Some(if program == Program::Kubectl {
        as_warning(finding)
    } else {
        finding
    })
}

fn cgroups(cgroups: &Cgroups, version: &Version) -> Option<Finding> {
    let remedy = text!(
        "Boot with {unified}=1, which prepare-template arranges.",
        unified = UNIFIED
    );
    match cgroups.is_unified() {
        Some(true) => None,
        Some(false) => {
            let message = text!(
                "it boots with cgroup v1, which the kubelet refuses from 1.{minor}",
                minor = FIRST_WITHOUT_CGROUP_V1
            );
            let finding = Code::TemplateBootsCgroupV1.blocker("cgroup", message, remedy);
            Some(if version.minor().minor < FIRST_WITHOUT_CGROUP_V1 {
                as_warning(finding)
            } else {
                finding
            })
        }
        None => Some(not_checked(
            "cgroup",
            text!("neither the kernel arguments nor systemd tell the cgroup version"),
        )),
    }
}

fn not_checked(subject: &str, message: Text) -> Finding {
    Code::NotChecked.warning(
        subject,
        message,
        text!("Check a running VM of this image, with containerd started."),
    )
}

fn runtime(facts: &Facts) -> Vec<Finding> {
    let Some(containerd) = &facts.containerd else {
        return vec![absent("containerd")];
    };
    let fault = |message| Code::TemplateRuntimeUnfit.blocker("containerd", message, prepare());
    if let Some(cause) = &containerd.unreadable {
        let remedy = text!("Correct the file.");
        return vec![Code::TemplateRuntimeUnfit.blocker("containerd", Text::quote(cause), remedy)];
    }
    let mut findings = Vec::new();
    findings.extend(
        containerd
            .silent
            .iter()
            .map(|said| fault(text!("containerd does not answer: {said}", said))),
    );
    if containerd.cri_disabled {
        findings.push(fault(text!(
            "containerd's CRI plugin is in disabled_plugins"
        )));
    }
    if !containerd.systemd_cgroup {
        findings.push(fault(text!(
            "runc lacks SystemdCgroup = true, and kubeadm's kubelet uses systemd's cgroups"
        )));
    }
    let Some(images) = &facts.images else {
        findings.push(not_checked(
            "images",
            text!("the images that kubeadm needs cannot be listed"),
        ));
        return findings;
    };
    let pause = pause_image(images.iter().map(|(name, _)| name));
    if let Some(pause) = pause.filter(|pause| containerd.sandbox_image.as_ref() != Some(pause)) {
        findings.push(as_warning(fault(text!(
            "containerd's sandbox image is not kubeadm's, {pause}",
            pause
        ))));
    }
    for (name, _) in images.iter().filter(|(_, is_there)| !is_there) {
        let remedy =
            text!("Pull or import it, unless new nodes reach the registry or never run it.");
        findings.push(Code::TemplateLacksImage.warning(
            name,
            text!("containerd does not hold {name}", name),
            remedy,
        ));
    }
    findings
}

fn system(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for unit in &facts.disabled_units {
        let remedy = text!(
            "Run systemctl enable {unit}, after systemctl unmask if it is masked.",
            unit
        );
        findings.push(Code::TemplateUnitDisabled.blocker(
            unit,
            text!("{unit} does not start at boot", unit),
            remedy,
        ));
    }
    for module in MODULES
        .into_iter()
        .filter(|module| !facts.modules.contains(*module))
    {
        findings.push(Code::TemplateKernelSetting.warning(
            module,
            text!("{module} is not loaded at boot", module),
            prepare(),
        ));
    }
    for key in SYSCTLS
        .into_iter()
        .filter(|key| facts.sysctls.get(*key).is_none_or(|value| value != "1"))
    {
        let finding = Code::TemplateKernelSetting.blocker(
            key,
            text!("{key} is not set to 1 at boot", key),
            prepare(),
        );
        findings.push(if key == SYSCTLS[0] {
            finding
        } else {
            as_warning(finding)
        });
    }
    for swap in &facts.swap {
        findings.push(Code::TemplateSwapOn.blocker(
            swap,
            text!("{swap} is swap, which stops the kubelet", swap),
            prepare(),
        ));
    }
    if !facts.has_cloud_init {
        findings.push(absent("cloud-init"));
    }
    for cause in &facts.cloud_init_off {
        let message = text!(
            "{cause} keeps cloud-init from running the bootstrap data",
            cause
        );
        findings.push(Code::TemplateCloudInitOff.blocker(cause, message, text!("Remove it.")));
    }
    if facts.may_prefer_ovf {
        let message = text!(
            "VMware does not come before OVF in cloud-init's datasource_list, so before cloud-init 25.1 \
            a VM with an OVF environment gets no bootstrap data"
        );
        findings.push(Code::TemplateDatasourceOrder.warning("datasource_list", message, prepare()));
    }
    for unit in &facts.firewalls {
        let message = text!(
            "{unit} starts at boot, and by default closes the ports of Kubernetes",
            unit
        );
        findings.push(Code::TemplateFirewallOn.warning(
            unit,
            message,
            text!("Disable it, or open those ports."),
        ));
    }
    if !facts.has_agent {
        findings.push(as_warning(absent("refit-agent")));
    }
    findings
}

fn leftovers(facts: &Facts, version: &Version) -> Vec<Finding> {
    let mut findings = Vec::new();
    let record = |message| Code::TemplateRecordDiffers.warning("record", message, prepare());
    findings.extend(match &facts.record {
        Found::At(stated) if stated == version => None,
        Found::At(stated) => Some(record(text!(
            "it was prepared for {stated}, not {version}",
            stated,
            version
        ))),
        Found::Unreadable => Some(record(text!("the record of what it holds cannot be read"))),
        Found::Absent => Some(record(text!("it has no record of what it holds"))),
    });
    for path in &facts.identity {
        let remedy =
            text!("Run refit-agent prepare-template last, and power off without another boot.");
        let finding = Code::TemplateKeepsIdentity.blocker(
            path,
            text!("every clone would share {path}", path),
            remedy,
        );
        // A clone that was booted in order to be checked rightly has an identity.
        findings.push(if facts.cgroups.running.is_some() {
            as_warning(finding)
        } else {
            finding
        });
    }
    for path in &facts.membership {
        let message = text!(
            "{path} belongs to a cluster: kubeadm would refuse to join, and clones would hold its keys",
            path
        );
        findings.push(Code::TemplateHasJoined.blocker(
            path,
            message,
            text!("Start from a VM that has never been a node."),
        ));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_boots_cgroup_version_is_told_by_arguments_then_by_the_running_system_then_by_systemd()
     {
        let (off, on) = (
            format!("ro {UNIFIED}=0"),
            format!("ro {UNIFIED}=0 \"{UNIFIED}=yes\""),
        );
        for (boot, running, systemd, unified) in [
            (&*off, Some(("ro", true)), Some(252), Some(false)),
            (&on, Some((&*off, false)), Some(239), Some(true)),
            (UNIFIED, None, Some(239), Some(true)),
            ("ro", Some(("ro", false)), Some(249), Some(false)),
            ("ro", Some((UNIFIED, true)), Some(239), Some(false)),
            ("ro", None, Some(247), Some(true)),
            ("ro", None, None, None),
        ] {
            let running = running.map(|(arguments, unified)| (arguments.into(), unified));
            let cgroups = Cgroups {
                boot_arguments: boot.into(),
                running,
                systemd,
            };
            assert_eq!(cgroups.is_unified(), unified, "{cgroups:?}");
        }
    }

    #[test]
    fn cgroup_v1_blocks_from_1_35() {
        let old = Cgroups {
            systemd: Some(239),
            ..Cgroups::default()
        };
        let blocks = |version: &str| cgroups(&old, &version.parse().unwrap()).unwrap().blocks();
        assert_eq!(
            [blocks("v1.34.3"), blocks("v1.35.0-rc.1"), blocks("v1.35.1")],
            [false, true, true]
        );
    }
}
