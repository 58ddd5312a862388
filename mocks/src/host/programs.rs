//! Fetching, checking and asking the version of programs. A program is a file that holds its name and version, as
//! in `kubeadm v1.34.3`.

use refit_agent::host::{Attributes, Output};

use super::{Family, Machine, fail, lines, say, tools, verdict};

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content.as_ref());
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn tool(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let missing = |path: &str| fail(1, format!("{program}: {path}: No such file or directory"));
    let files = &mut machine.files;
    Some(match (program, arguments) {
        ("sha256sum", [path]) => files.text(path).map_or_else(
            || missing(path),
            |text| say(format!("{}  {path}\n", sha256(text))),
        ),
        ("install", ["-m", mode, from, to]) => {
            copy(machine, mode, from, to)?.unwrap_or_else(|| missing(from))
        }
        ("chmod", [mode, path]) => {
            copy(machine, mode, path, path)?.unwrap_or_else(|| missing(path))
        }
        ("curl", [options @ .., "--output", path, "--url", url]) => {
            let fetched = tools::run(machine, &[&["curl"], options, &["--url", url]].concat(), "");
            match fetched.succeeded() {
                true => verdict(
                    machine
                        .files
                        .write(path, fetched.stdout.as_bytes(), Attributes::FILE)
                        .is_ok(),
                ),
                false => fetched,
            }
        }
        ("apt-cache", ["madison", name]) if machine.family == Family::Debian => {
            offers(machine, name, "/etc/apt/sources.list.d")
        }
        ("dnf", ["--quiet", "repoquery", .., name]) if machine.family == Family::Rhel => {
            offers(machine, name, "/etc/yum.repos.d")
        }
        (path, ["--version", flags @ ..]) if path.contains("/kubelet") && !flags.is_empty() => {
            let version = files.text(path)?.split_once(' ')?.1.parse().ok()?;
            match super::kubeadm::unknown_flag(&version, flags) {
                Some(flag) => fail(
                    1,
                    format!("failed to parse kubelet flag: unknown flag: {flag}"),
                ),
                None => say(format!("Kubernetes {version}\n")),
            }
        }
        (path, ["version", "--output=short" | "--client"] | ["--version"])
            if path.contains("/kube") =>
        {
            let Ok(Some(entry)) = files.inspect(path) else {
                return Some(fail(127, format!("{path}: not found")));
            };
            match (
                files
                    .text(path)?
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .as_slice(),
                arguments.last()?,
            ) {
                _ if entry.attributes.mode & 0o111 == 0 && path.ends_with(".refit-new") => {
                    fail(126, "Permission denied")
                }
                (["kubeadm", version], &"--output=short") => say(format!("{version}\n")),
                (["kubelet", version], &"--version") => say(format!("Kubernetes {version}\n")),
                (["kubectl", version], &"--client") => say(format!(
                    "Client Version: {version}\nKustomize Version: v5.7.1\n"
                )),
                _ => fail(126, "Exec format error"),
            }
        }
        _ => return None,
    })
}

/// None for a mode that is not octal, and then for a missing file.
fn copy(machine: &mut Machine, mode: &str, from: &str, to: &str) -> Option<Option<Output>> {
    let attributes = Attributes::root(u32::from_str_radix(mode, 8).ok()?);
    Some(
        machine
            .files
            .text(from)
            .map(|text| verdict(machine.files.write(to, text.as_bytes(), attributes).is_ok())),
    )
}

fn offers(machine: &Machine, name: &str, folder: &str) -> Output {
    let sources = machine.files.texts(folder, "").concat();
    let offered = machine
        .packages
        .published
        .iter()
        .filter(|it| it.name == name && sources.contains(&it.origin));
    say(lines(offered.map(|it| {
        format!("{name} | {} | {}", it.version, it.origin)
    })))
}
