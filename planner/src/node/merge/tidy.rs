//! What is done to each item before the merge, and to the result after it.

use std::mem::take;

use refit_crds::node::{
    Config, DEFAULT_ROTATION_DAYS, File, Oidc, Presence, Registry, User, sysctl_name, table_keys,
};

/// Gives one spelling to what has several, so that items meet on it.
pub fn normalized(mut config: Config) -> Config {
    if let Some(sysctl) = &mut config.sysctl {
        sysctl.param = sysctl
            .param
            .iter()
            .map(|(key, value)| (sysctl_name(key), value.clone()))
            .collect();
    }
    for file in &mut config.files {
        file.path.truncate(file.path.trim_end_matches('/').len());
    }
    for section in config
        .runtimecfg
        .iter_mut()
        .flat_map(|runtime| &mut runtime.config_sections)
    {
        let bare = |key: &str| {
            key.chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        let quote = |key: String| {
            if bare(&key) {
                key
            } else {
                format!("\"{key}\"")
            }
        };
        section.path = table_keys(&section.path)
            .into_iter()
            .map(quote)
            .collect::<Vec<_>>()
            .join(".");
    }
    strip_absent(&mut config);
    config
}

/// An absent entry keeps only what names it, so a Secret that it once read may be gone.
fn strip_absent(config: &mut Config) {
    for file in config.files.iter_mut().filter(|it| it.state.is_absent()) {
        *file = File {
            path: take(&mut file.path),
            state: Presence::Absent,
            ..File::default()
        };
    }
    for user in config.users.iter_mut().filter(|it| it.state.is_absent()) {
        *user = User {
            username: take(&mut user.username),
            state: Presence::Absent,
            ..User::default()
        };
    }
    let mirrors = config
        .runtimecfg
        .iter_mut()
        .flat_map(|it| &mut it.registries);
    for mirror in mirrors.filter(|it| it.state.is_absent()) {
        *mirror = Registry {
            name: take(&mut mirror.name),
            host: take(&mut mirror.host),
            state: Presence::Absent,
            ..Registry::default()
        };
    }
    let login = config.kubeapi.iter_mut().flat_map(|api| &mut api.oidc);
    for oidc in login.filter(|it| it.state.is_absent()) {
        *oidc = Oidc {
            state: Presence::Absent,
            ..Oidc::default()
        };
    }
}

/// Defaults come last, so that one item's silence never beats another's word.
pub fn complete(config: &mut Config) {
    if let Some(certificates) = &mut config.kubecerts {
        certificates
            .rotationperiod
            .get_or_insert(DEFAULT_ROTATION_DAYS);
    }
    // A directory is made before what is in it, and removed after.
    config.files.sort_by(|a, b| a.path.cmp(&b.path));
    let (absent, present): (Vec<_>, Vec<_>) = take(&mut config.files)
        .into_iter()
        .partition(|file| file.state.is_absent());
    config.files = absent.into_iter().rev().chain(present).collect();
}
