//! Plain programs. Each is fetched beside its place, checked there, and renamed into it.

use refit_crds::{
    source::{Binaries, Program},
    version::Version,
};

use super::{put, reported, run};
use crate::{
    host::Host,
    problem::{At, Result, check, failed},
    systemd,
};

const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service";

/// Where a program is, or else will be: beside the kubelet. One that an image has outside /usr/bin stays there, since
/// its unit names it.
pub async fn place(host: &dyn Host, name: &str) -> Result<String> {
    for found in [name, "kubelet"] {
        for folder in ["/usr/local/bin", "/usr/bin", "/opt/bin"] {
            let path = format!("{folder}/{found}");
            if host.inspect(&path).await.at(&path)?.is_some() {
                return Ok(format!("{folder}/{name}"));
            }
        }
    }
    Ok(format!("/usr/bin/{name}"))
}

/// The new program, from when it has been fetched until it is installed.
pub async fn staged(host: &dyn Host, program: Program) -> Result<Option<String>> {
    let path = format!("{}.refit-new", place(host, program.name()).await?);
    Ok(host.inspect(&path).await.at(&path)?.map(|_| path))
}

/// None if there is no such file.
pub async fn sha256(host: &dyn Host, path: &str) -> Result<Option<String>> {
    if host.inspect(path).await.at(path)?.is_none() {
        return Ok(None);
    }
    let line = check(
        host.query(&["sha256sum", path]).await.at("sha256sum")?,
        &format!("read {path}"),
    )?;
    // A backslash begins the line if the name had to be escaped.
    Ok(Some(
        line.trim_start_matches('\\').chars().take(64).collect(),
    ))
}

/// The checked file and the place of each program that has to be replaced.
pub async fn fetch(
    host: &dyn Host,
    from: &Binaries,
    version: &Version,
    programs: &[Program],
) -> Result<Vec<(String, String)>> {
    let mut moves = Vec::new();
    for &program in programs {
        let place = place(host, program.name()).await?;
        let (address, wanted) = (
            from.address(program.name()),
            from.sha256.of(program).to_lowercase(),
        );
        if sha256(host, &place).await?.as_ref() == Some(&wanted) {
            expect_version(host, program, &place, &address, version).await?;
            continue;
        }
        let staged = format!("{place}.refit-new");
        let checked = async {
            if sha256(host, &staged).await?.as_ref() != Some(&wanted) {
                copy(host, &address, &staged).await?;
                let found = sha256(host, &staged).await?.unwrap_or_default();
                if found != wanted {
                    return failed(format!(
                        "wrong checksum: {address} has the SHA-256 {found}, not {wanted}"
                    ));
                }
            }
            run(
                host,
                &format!("make {program} executable"),
                &[&["chmod", "0755", &staged]],
            )
            .await?;
            expect_version(host, program, &staged, &address, version).await
        };
        if let Err(problem) = checked.await {
            host.remove(&staged).await.at(&staged)?;
            return Err(problem);
        }
        moves.push((staged, place));
    }
    Ok(moves)
}

async fn copy(host: &dyn Host, address: &str, to: &str) -> Result {
    let redirects = if address.starts_with("https:") {
        "=https"
    } else {
        "=http,https"
    };
    let curl = [
        "curl",
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--globoff",
        "--proto",
        redirects,
    ];
    let limits = ["--max-time", "1800", "--max-filesize", "1073741824"];
    let command = match address.starts_with('/') {
        true => vec!["install", "-m", "0600", address, to],
        false => [&curl[..], &limits, &["--output", to, "--url", address]].concat(),
    };
    run(
        host,
        &format!("fetch {address}"),
        &[&["rm", "-f", to], &command],
    )
    .await
    .map(drop)
}

async fn expect_version(
    host: &dyn Host,
    program: Program,
    path: &str,
    address: &str,
    version: &Version,
) -> Result {
    match reported(host, program, path).await? {
        Some(found) if version.is_reported_as(&found.to_string()) => Ok(()),
        Some(found) => failed(format!("{address} is {program} {found}, not {version}")),
        None => failed(format!(
            "{address} does not run on this host; it may be for another architecture"
        )),
    }
}

pub async fn install(
    host: &dyn Host,
    from: &Binaries,
    version: &Version,
    programs: &[Program],
) -> Result {
    for (staged, place) in fetch(host, from, version, programs).await? {
        let mut commands = vec![
            vec!["sync", &staged],
            vec!["mv", "-f", &staged, &place],
            vec!["sync", "-f", &place],
        ];
        // The kubelet's file has an SELinux label of its own.
        if host
            .inspect("/sys/fs/selinux/enforce")
            .await
            .at("/sys/fs/selinux")?
            .is_some()
        {
            commands.push(vec!["restorecon", &place]);
        }
        run(
            host,
            &format!("replace {place}"),
            &commands.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        )
        .await?;
    }
    if programs.contains(&Program::Kubelet) {
        give_kubelet_a_unit(host).await?;
    }
    Ok(())
}

/// A package would have brought one. This one reads the files that kubeadm and the `kubelet` section write.
async fn give_kubelet_a_unit(host: &dyn Host) -> Result {
    if systemd::find(host, "kubelet").await?.is_some() {
        return Ok(());
    }
    let kubelet = place(host, "kubelet").await?;
    let unit = format!(
        "[Unit]\nDescription=Kubernetes kubelet\nWants=network-online.target\n\
         After=network-online.target containerd.service\nConditionPathExists=/var/lib/kubelet/config.yaml\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\n\
         EnvironmentFile=-/etc/default/kubelet\nEnvironmentFile=-/etc/sysconfig/kubelet\n\
         ExecStart={kubelet} --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
         --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n\
         Restart=always\nRestartSec=10\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    // One script writes and enables it, so that no kill leaves a unit that would not start at boot.
    let staged = format!("{KUBELET_UNIT}.refit-new");
    put(host, &staged, &unit).await?;
    let commands: [&[&str]; 3] = [
        &["mv", "-f", &staged, KUBELET_UNIT],
        &["systemctl", "daemon-reload"],
        &["systemctl", "enable", "kubelet.service"],
    ];
    run(host, "enable the kubelet", &commands).await.map(drop)
}
