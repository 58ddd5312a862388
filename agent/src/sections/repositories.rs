//! apt and dnf repositories, and their keys.

use refit_crds::node::{Presence, Repository};

use crate::{
    change::{Effect, Impact, Script},
    host::{Attributes, Host},
    lines,
    problem::{Result, failed},
    shell,
    survey::{Family, Survey, download, replace_lines},
};

pub async fn survey(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    let (family, name) = (survey.family().await?, &repository.name);
    let (folder, ending, key_path) = match family {
        Family::Debian => (
            "/etc/apt/sources.list.d/",
            ".list",
            format!("/etc/apt/keyrings/{name}.asc"),
        ),
        Family::Rhel => (
            "/etc/yum.repos.d/",
            ".repo",
            format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-{name}"),
        ),
    };
    let path = repository
        .file
        .clone()
        .unwrap_or_else(|| format!("{folder}{name}{ending}"));
    let is_read = path
        .strip_prefix(folder)
        .is_some_and(|file| file.ends_with(ending) && !file.contains('/'));
    if !is_read && (family, path.as_str()) != (Family::Debian, "/etc/apt/sources.list") {
        return failed(format!(
            "the package manager would not read {path}: it must be {folder}NAME{ending}"
        ));
    }
    let is_present = repository.state == Presence::Present;
    let refresh = Effect::Run(Script::new(
        format!("refresh the repository {name}"),
        refresh_script(family, name, &path),
    ));
    let impact = Impact::of(is_present.then_some(refresh));

    let key = match (&repository.gpgkey, &repository.gpgkeyurl) {
        (Some(key), _) if is_present => Some(armoured(key.clone(), "gpgkey")?),
        (_, Some(url)) if is_present => {
            Some(survey.pinned(url, fetch_key(survey.host, url)).await?)
        }
        _ => None,
    };
    if let Some(key) = &key {
        survey
            .write(&key_path, key.as_bytes(), Attributes::FILE, &impact)
            .await?;
    }
    let (old, key_path) = (survey.text(&path).await?, key.map(|_| key_path));
    let text = match family {
        Family::Debian => {
            apt_tls(survey, repository, &impact).await?;
            apt_list(&old, repository, key_path)?
        }
        Family::Rhel => dnf_file(&old, repository, key_path),
    };
    match text.trim().is_empty() {
        _ if text == old => Ok(()),
        true => survey.remove(&path, &impact).await,
        false => survey.edit(&path, &text, &impact).await.map(drop),
    }
}

async fn fetch_key(host: &dyn Host, url: &str) -> Result<String> {
    armoured(download(host, url).await?, url)
}

fn armoured(key: String, subject: &str) -> Result<String> {
    match key.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") {
        true => Ok(key),
        false => failed(format!("{subject} is not an ASCII-armoured public key")),
    }
}

/// Only this repository is asked, so that another one that is out of reach does not fail it.
fn refresh_script(family: Family, name: &str, path: &str) -> String {
    match family {
        Family::Debian => {
            let only = format!("Dir::Etc::sourcelist={path}");
            let options = [
                only.as_str(),
                "Dir::Etc::sourceparts=-",
                "APT::Get::List-Cleanup=0",
                "APT::Update::Error-Mode=any",
            ];
            shell::command(
                &[
                    &["apt-get", "update"][..],
                    options.map(|option| ["-o", option]).as_flattened(),
                ]
                .concat(),
            )
        }
        Family::Rhel => shell::command(&[
            "dnf",
            "-y",
            "makecache",
            "--refresh",
            &format!("--repo={name}"),
        ]),
    }
}

fn url(repository: &Repository) -> &str {
    repository.address.split(' ').next().unwrap_or_default()
}

fn apt_list(old: &str, repository: &Repository, key_path: Option<String>) -> Result<String> {
    if repository.address.contains(['#', '"']) {
        return failed("apt cannot take an address with # or a quote");
    }
    let source = match repository.address.split(' ').collect::<Vec<_>>()[..] {
        [url] => format!("{url} ./"),
        [url, suite] if !suite.ends_with('/') => format!("{url} {suite} main"),
        _ => repository.address.clone(),
    };
    let option = match key_path {
        _ if !repository.gpgcheck => "[trusted=yes] ".into(),
        Some(path) => format!("[signed-by={path}] "),
        None => String::new(),
    };
    let mark = format!(" # refit {}:", repository.name);
    let line = format!(
        "deb {option}{source}{mark} {}",
        repository.description.as_deref().unwrap_or_default()
    );
    let is_ours = |line: &str| {
        let (entry, comment) = line.split_at(line.find(" #").unwrap_or(line.len()));
        let same_source =
            entry.starts_with("deb ") && entry.trim_end().ends_with(&format!(" {source}"));
        comment.starts_with(&mark) || (same_source && !comment.starts_with(" # refit "))
    };
    let wanted = (repository.state == Presence::Present).then(|| line.trim_end().to_owned());
    Ok(replace_lines(old, is_ours, wanted.as_slice()))
}

async fn apt_tls(survey: &mut Survey<'_>, repository: &Repository, impact: &Impact) -> Result {
    let path = format!("/etc/apt/apt.conf.d/80refit-{}.conf", repository.name);
    if repository.sslverify || repository.state == Presence::Absent {
        return survey.remove(&path, impact).await;
    }
    let host = url(repository).split(['/', ':']).nth(3).unwrap_or_default();
    if host.starts_with('[') {
        return failed("apt cannot turn the certificate check off for an IPv6 address");
    }
    let text = lines(
        ["Peer", "Host"].map(|check| format!("Acquire::https::{host}::Verify-{check} \"false\";")),
    );
    survey.edit(&path, &text, impact).await.map(drop)
}

/// The file with the repository's own section replaced or removed.
fn dnf_file(old: &str, repository: &Repository, key_path: Option<String>) -> String {
    let header = format!("[{}]", repository.name);
    let mut section = vec![
        header.clone(),
        format!(
            "name={}",
            repository.description.as_ref().unwrap_or(&repository.name)
        ),
        format!("baseurl={}", url(repository)),
        "enabled=1".into(),
        format!("gpgcheck={}", u8::from(repository.gpgcheck)),
        format!("sslverify={}", u8::from(repository.sslverify)),
    ];
    section.extend(key_path.map(|path| format!("gpgkey=file://{path}")));
    section.retain(|_| repository.state == Presence::Present);
    let before = old.lines().take_while(|line| line.trim() != header);
    let after = old
        .lines()
        .skip_while(|line| line.trim() != header)
        .skip(1)
        .skip_while(|line| !line.starts_with('['));
    lines(
        before
            .chain(section.iter().map(String::as_str))
            .chain(after),
    )
}
