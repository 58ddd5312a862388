//! What a configuration adds to a host, setting by setting, and how each addition can be found again.

use refit_crds::node::{Config, KubeApi};

use crate::{
    change::Origin,
    ledger::{Addition, Evidence},
    sections::{Section, certificates, kernelarguments, ntp, proxy, runtimecfg, sysctl},
    static_pod::{self, API_SERVER},
};

/// Parts of the paths of files that decide who may log in or act as root, or whom the host trusts.
const ACCESS: [&str; 10] = [
    "/etc/sudoers",
    "/etc/doas",
    "/etc/ssh/",
    "/.ssh/",
    "/etc/pam.d/",
    "/etc/security/",
    "/etc/sssd/",
    "/polkit-1/",
    "/ca-certificates/",
    "/ca-trust/",
];

pub struct Claim {
    /// Of the changes that make it.
    pub origin: Origin,
    pub setting: String,
    pub addition: Addition,
    /// An item that names what the host had anyway, such as the account root, has not added it.
    pub only_if_new: bool,
}

#[derive(Default)]
struct Claims(Vec<Claim>);

impl Claims {
    /// An entry of a list.
    fn entry(&mut self, section: Section, key: &str, evidence: Evidence) -> &mut Claim {
        self.0.push_mut(Claim {
            origin: Origin {
                section,
                key: key.into(),
            },
            setting: format!("{section}[{key}]"),
            addition: Addition {
                access: false,
                evidence,
            },
            only_if_new: false,
        })
    }

    /// A setting of a section that is changed as a whole.
    fn part(
        &mut self,
        section: Section,
        setting: impl Into<String>,
        evidence: Evidence,
    ) -> &mut Claim {
        let claim = self.entry(section, "", evidence);
        claim.setting = setting.into();
        claim
    }
}

fn text(paths: &[&str], part: impl Into<String>) -> Evidence {
    let paths = paths.iter().map(|path| path.to_string()).collect();
    Evidence::Text {
        paths,
        part: part.into(),
    }
}

pub fn claims(config: &Config) -> Vec<Claim> {
    let mut claims = Claims::default();
    access_and_files(&mut claims, config);
    software(&mut claims, config);
    system(&mut claims, config);
    containerd(&mut claims, config);
    if let Some(api) = &config.kubeapi {
        api_server(&mut claims, api);
    }
    claims.0
}

fn access_and_files(claims: &mut Claims, config: &Config) {
    for user in config.users.iter().filter(|it| it.state.is_present()) {
        let account = text(&["/etc/passwd"], format!("\n{}:", user.username));
        let claim = claims.entry(Section::Users, &user.username, account);
        (claim.addition.access, claim.only_if_new) = (true, true);
    }
    for certificate in config.certificates.iter().filter(|it| it.exist) {
        let name = certificates::stem(&certificate.name);
        let paths = certificates::FOLDERS.map(|folder| format!("{folder}/{name}.crt"));
        let claim = claims.entry(
            Section::Certificates,
            &certificate.name,
            Evidence::Paths(paths.into()),
        );
        (claim.addition.access, claim.setting) = (true, format!("certificates[{name}]"));
    }
    for file in config.files.iter().filter(|it| it.state.is_present()) {
        let claim = claims.entry(
            Section::Files,
            &file.path,
            Evidence::Paths(vec![file.path.clone()]),
        );
        claim.addition.access = ACCESS.iter().any(|part| file.path.contains(part));
        claim.only_if_new = file.content.is_none();
    }
}

fn software(claims: &mut Claims, config: &Config) {
    if config
        .proxy
        .as_ref()
        .is_some_and(|it| it.state.is_present())
    {
        let drop_in = Evidence::Paths(vec![proxy::DROP_IN.into()]);
        claims.entry(Section::Proxy, "containerd", drop_in).setting = "proxy".into();
    }
    for repository in config
        .repositories
        .iter()
        .filter(|it| it.state.is_present())
    {
        let name = &repository.name;
        let (apt, dnf) = (
            format!("/etc/apt/sources.list.d/{name}.list"),
            format!("/etc/yum.repos.d/{name}.repo"),
        );
        let paths = repository
            .file
            .as_deref()
            .map_or(vec![&*apt, &*dnf], |file| vec![file]);
        let url = repository.address.split(' ').next().unwrap_or_default();
        claims.entry(Section::Repositories, name, text(&paths, url));
    }
    for package in config.packages.iter().filter(|it| it.state.is_present()) {
        let installed = Evidence::Package(package.name.clone());
        claims
            .entry(Section::Packages, &package.name, installed)
            .only_if_new = true;
    }
    for unit in &config.systemdunits {
        let name = unit.name.strip_suffix(".service").unwrap_or(&unit.name);
        let claim = claims.entry(
            Section::SystemdUnits,
            &unit.name,
            Evidence::EnabledUnit(name.into()),
        );
        (claim.only_if_new, claim.setting) = (true, format!("systemdunits[{name}]"));
    }
}

fn system(claims: &mut Claims, config: &Config) {
    for module in &config.kernelmodules {
        let name = module.name.replace('-', "_");
        let paths = ["modules-load.d", "modprobe.d"]
            .map(|folder| format!("/etc/{folder}/refit-{name}.conf"));
        let claim = claims.entry(
            Section::KernelModules,
            &module.name,
            Evidence::Paths(paths.into()),
        );
        claim.setting = format!("kernelmodules[{name}]");
    }
    for key in config.sysctl.iter().flat_map(|it| it.param.keys()) {
        let stored = text(&[sysctl::FILE], format!("\n{key} ="));
        claims.entry(Section::Sysctl, key, stored).setting = format!("sysctl.param[{key}]");
    }
    if let Some(server) = config.ntp.as_ref().and_then(|ntp| ntp.servers.first()) {
        let files = [ntp::CHRONY_FILES, ntp::NTPD_FILES].concat();
        claims.part(
            Section::Ntp,
            "ntp.servers",
            text(&files, format!("\nserver {server} ")),
        );
    }
    for variable in config
        .kernelarguments
        .iter()
        .filter(|it| it.exist && it.arguments.is_empty())
    {
        let line = text(&[kernelarguments::FILE], format!("\n{}=", variable.param));
        claims.part(
            Section::KernelArguments,
            format!("kernelarguments[{}]", variable.param),
            line,
        );
    }
}

fn containerd(claims: &mut Claims, config: &Config) {
    let Some(runtime) = &config.runtimecfg else {
        return;
    };
    if let Some(image) = &runtime.pauseimage {
        claims.part(
            Section::RuntimeCfg,
            "runtimecfg.pauseimage",
            text(&[runtimecfg::FILE], image),
        );
    }
    for table in runtime.config_sections.iter().filter(|it| it.exist) {
        for param in table.params.iter().filter(|it| it.exist) {
            let setting = format!(
                "runtimecfg.configSections[{}].params[{}]",
                table.path, param.key
            );
            claims.part(
                Section::RuntimeCfg,
                setting,
                text(&[runtimecfg::FILE], format!("{} =", param.key)),
            );
        }
    }
}

fn api_server(claims: &mut Claims, api: &KubeApi) {
    let manifest = static_pod::path(API_SERVER);
    let mut flag = |setting: String, part: &str, access| {
        claims
            .part(Section::KubeApi, setting, text(&[&manifest], part))
            .addition
            .access = access;
    };
    if api
        .oidc
        .as_ref()
        .is_some_and(|oidc| oidc.state.is_present())
    {
        flag("kubeapi.oidc".into(), "--oidc-issuer-url=", true);
    }
    if api
        .audit
        .as_ref()
        .is_some_and(|audit| audit.policy.is_some())
    {
        flag("kubeapi.audit.policy".into(), "--audit-policy-file=", false);
    }
    if api.encryption.is_some() {
        flag(
            "kubeapi.encryption".into(),
            "--encryption-provider-config=",
            false,
        );
    }
    for (gate, on) in &api.feature_gates {
        flag(
            format!("kubeapi.featureGates[{gate}]"),
            &format!("{gate}={on}"),
            false,
        );
    }
    for plugin in api.admissionplugins.keys() {
        flag(format!("kubeapi.admissionplugins[{plugin}]"), plugin, false);
    }
}
