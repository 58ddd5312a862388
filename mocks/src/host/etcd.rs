//! etcd's snapshot over HTTP, and the filters that turn it into a file. In a pipe, a character stands for a byte.

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use refit_agent::host::Output;
use serde_json::json;

use super::{Machine, fail, lines, say, sha256};

const URL: &str = "https://127.0.0.1:2379/v3/maintenance/snapshot";

fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

fn text(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub fn tool(machine: &Machine, program: &str, arguments: &[&str], input: &str) -> Option<Output> {
    let file = |path| machine.files.text(path).map(|content| bytes(&content));
    Some(match (program, arguments) {
        ("curl", [options @ .., "--url", URL]) => snapshot(machine, options),
        ("grep", ["-o", pattern]) => say(lines(
            regex::Regex::new(pattern)
                .ok()?
                .find_iter(input)
                .map(|found| found.as_str()),
        )),
        ("cut", ["-d", separator, "-f", field]) => {
            let index = field.parse::<usize>().ok()? - 1;
            say(lines(input.lines().map(|line| {
                line.split(separator).nth(index).unwrap_or_default()
            })))
        }
        ("base64", ["-d"]) => {
            let pieces: Option<Vec<_>> = input
                .lines()
                .map(|line| STANDARD.decode(line).ok())
                .collect();
            pieces.map_or_else(
                || fail(1, "base64: invalid input"),
                |pieces| say(text(&pieces.concat())),
            )
        }
        ("head", ["-c", "-32", path]) | ("tail", ["-c", "32", path]) => {
            let content = file(path)?;
            let (head, tail) = content.split_at(content.len().saturating_sub(32));
            say(text(if program == "head" { head } else { tail }))
        }
        ("sha256sum", []) => say(format!("{}  -\n", sha256(bytes(input)))),
        ("od", ["-An", "-v", "-tx1"]) => {
            let row = |row: &[u8]| {
                row.iter()
                    .map(|byte| format!(" {byte:02x}"))
                    .collect::<String>()
            };
            say(lines(bytes(input).chunks(16).map(row)))
        }
        _ => return None,
    })
}

/// The database is the manifest that etcd runs under, so that a test can tell when it was taken.
fn snapshot(machine: &Machine, options: &[&str]) -> Output {
    let Some(pod) = machine
        .pods
        .get("etcd")
        .filter(|_| machine.is_healthy("etcd"))
    else {
        return fail(7, "curl: (7) Failed to connect");
    };
    if !["--cacert", "--cert", "--key", "--data"]
        .iter()
        .all(|option| options.contains(option))
    {
        return fail(56, "curl: (56) tlsv13 alert certificate required");
    }
    let database = pod.manifest.to_string();
    let hash = digest(&SHA256, database.as_bytes());
    let pieces = database.as_bytes().chunks(128).chain([hash.as_ref()]);
    let messages = pieces.map(|piece| json!({"result": {"blob": STANDARD.encode(piece)}}));
    match machine.is_fatal("etcd-snapshot", "") {
        true => Output {
            stdout: lines(messages.take(2)),
            ..fail(18, "curl: (18) transfer closed")
        },
        false => say(lines(messages)),
    }
}

/// `etcdutl snapshot restore`, in a container that has only the paths that are mounted into it.
pub fn restore(machine: &mut Machine, command: &[&str]) -> Option<Output> {
    let ["ctr", "--namespace=k8s.io", "run", "--rm", rest @ ..] = command else {
        return None;
    };
    let (container, arguments) = rest.split_at(rest.iter().position(|it| *it == "etcdutl")?);
    let ["etcdutl", "snapshot", "restore", snapshot, options @ ..] = arguments else {
        return None;
    };
    let folder = options
        .iter()
        .find_map(|it| it.strip_prefix("--data-dir="))?;
    let is_mounted = |path: &str| {
        let mut targets = container
            .iter()
            .filter_map(|it| it.split_once("dst=")?.1.split(',').next());
        targets.any(|target| path.starts_with(target))
    };
    if !is_mounted(snapshot) || !is_mounted(folder) || machine.files.exists(folder) {
        return Some(fail(1, "Error: no such file, or data-dir not empty"));
    }
    let database = machine.files.text(snapshot)?;
    machine
        .files
        .put(&format!("{folder}/member/snap/db"), &database);
    Some(say(""))
}
