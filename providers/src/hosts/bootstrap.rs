//! Turns cloud-config into shell commands.
//!
//! A host need not have cloud-init, and running it again would replace the host keys that are pinned.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::script::{encode, quote};
use crate::{Bootstrap, Error, ErrorKind, Owner, Result, cloud_init};

const SIZE_LIMIT: usize = 1 << 20;
/// What Cluster API's bootstrap data writes once kubeadm has succeeded.
const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    path: String,
    content: String,
    encoding: Option<String>,
    owner: Option<String>,
    permissions: Option<String>,
    append: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Command {
    Line(String),
    Words(Vec<String>),
}

/// Never quotes a value, since the data holds the cluster's keys.
fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::InvalidRequest,
        format!("the bootstrap data {problem}"),
    )
}

/// The body of a shell function that does what cloud-init would, and fails if the node did not come about.
pub fn steps(bootstrap: &Bootstrap, owner: &Owner) -> Result<String> {
    cloud_init::refuse_ignition(bootstrap)?;
    cloud_init::check_size(bootstrap.data.len(), SIZE_LIMIT)?;
    let mut text = bootstrap
        .data
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n");
    if let Some(template) = text.strip_prefix("## template: jinja\n") {
        text = render(template, owner)?;
    }
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let parsed = serde_saphyr::from_str_with_options::<Map<String, Value>>(&text, options).ok();
    let mut config = parsed
        .filter(|_| text.starts_with("#cloud-config"))
        .ok_or_else(|| invalid("is not cloud-config"))?;
    config.retain(|_, value| !value.is_null());

    let mut steps = vec![format!("rm -f {SENTINEL}")];
    let at_boot = list(&mut config, "bootcmd")?;
    if !at_boot.is_empty() {
        steps.push(format!("run_at_each_boot {}", script(at_boot)));
    }
    for file in list::<File>(&mut config, "write_files")? {
        steps.push(write(&file)?);
    }
    // As in cloud-init, a command that fails does not stop the next.
    let run = format!("run_commands {}", script(list(&mut config, "runcmd")?));
    steps.push(if text.contains(SENTINEL) {
        format!("{run} || true\ntest -e {SENTINEL}")
    } else {
        run
    });
    match config.keys().next() {
        Some(key) => Err(invalid(format!(
            "has {key}; on hosts only files and commands are supported"
        ))),
        None => Ok(steps.join("\n") + "\n"),
    }
}

fn list<T: serde::de::DeserializeOwned>(
    config: &mut Map<String, Value>,
    key: &str,
) -> Result<Vec<T>> {
    let entries = config.remove(key).map(serde_json::from_value).transpose();
    Ok(entries
        .map_err(|_| invalid(format!("has an entry of {key} that is not understood")))?
        .unwrap_or_default())
}

/// Fills in the variables that name the machine. Any other Jinja is refused, rather than left in a file.
fn render(template: &str, owner: &Owner) -> Result<String> {
    if template.contains("{%") {
        return Err(invalid(
            "has a Jinja statement; on hosts only variables are supported",
        ));
    }
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (expression, rest) = piece
            .split_once("}}")
            .ok_or_else(|| invalid("has a {{ that is not closed"))?;
        let name = expression
            .replace(['"', '\'', '\\', ']', ' '], "")
            .replace('[', ".")
            .replace('-', "_");
        text += match name
            .trim_start_matches("ds.meta_data.")
            .trim_start_matches("v1.")
        {
            "local_hostname" | "hostname" => &owner.name,
            "instance_id" => &owner.marker,
            _ => {
                let shown = &name[..name.floor_char_boundary(60)];
                return Err(invalid(format!(
                    "uses the variable {shown}; hosts have only local_hostname and instance_id"
                )));
            }
        };
        text += rest;
    }
    Ok(text)
}

/// The commands as one encoded word.
fn script(commands: Vec<Command>) -> String {
    let lines = commands.into_iter().map(|command| match command {
        Command::Line(line) => line + "\n",
        Command::Words(words) => {
            words
                .iter()
                .map(|word| quote(word) + " ")
                .collect::<String>()
                + "\n"
        }
    });
    encode(lines.collect::<String>())
}

fn write(file: &File) -> Result<String> {
    let File { path, content, .. } = file;
    let fault = |problem: &str| invalid(format!("has the file {path:?}, {problem}"));
    let decoded = || {
        let packed: String = content.split_whitespace().collect();
        BASE64_STANDARD
            .decode(packed)
            .map_err(|_| fault("whose content is not base64"))
    };
    let (content, filter) = match file.encoding.as_deref().unwrap_or_default() {
        "" | "text/plain" => (content.clone().into_bytes(), "cat"),
        "b64" | "base64" => (decoded()?, "cat"),
        "gz+b64" | "gz+base64" | "gzip+b64" | "gzip+base64" => (decoded()?, "gunzip"),
        _ => return Err(fault("whose encoding is not supported")),
    };
    let mode = u16::from_str_radix(file.permissions.as_deref().unwrap_or("644"), 8)
        .ok()
        .filter(|mode| *mode <= 0o7777);
    let mode = mode.ok_or_else(|| fault("whose permissions are not an octal mode"))?;
    if !path.starts_with('/') || path.contains(char::is_control) {
        return Err(fault("whose path is not absolute and plain"));
    }
    let owner = quote(file.owner.as_deref().unwrap_or("root:root"));
    Ok(format!(
        "put {} {mode:o} {owner} {} {filter} {}",
        quote(path),
        file.append,
        encode(content)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(data: &str) -> Result<String> {
        steps(
            &Bootstrap::cloud_config(data),
            &Owner::new("default", "prod", "prod-a-x7k2p"),
        )
    }

    #[test]
    fn the_machines_name_is_filled_in_however_it_is_spelt_and_saved() {
        let plain = translate("#cloud-config\nruncmd:\n- echo prod-a-x7k2p-3ff7dc75\n").unwrap();
        for variable in [
            "v1.local_hostname",
            "ds.meta_data.hostname",
            r#"ds.meta_data["local-hostname"]"#,
        ] {
            let data = format!(
                "\u{feff}## template: jinja\r\n#cloud-config\r\nruncmd:\r\n- echo {{{{ {variable} }}}}\r\n"
            );
            assert_eq!(translate(&data).unwrap(), plain, "{variable}");
        }
    }

    #[test]
    fn what_would_not_be_done_is_refused_by_name_and_no_value_is_quoted() {
        for (body, cause) in [
            ("users: [{name: secret}]", "has users"),
            (
                "runcmd: ['{{ ds.meta_data.local_ipv4 }} secret']",
                "variable ds.meta_data.local_ipv4",
            ),
            ("runcmd: ['{% if secret %}']", "Jinja statement"),
            ("runcmd: [{secret: 1}]", "entry of runcmd"),
            (
                "write_files: [{path: etc/a, content: secret}]",
                "not absolute",
            ),
            (
                "write_files: [{path: /a, content: secret, encoding: base64}]",
                "not base64",
            ),
            (
                "write_files: [{path: /a, content: secret, permissions: rw}]",
                "octal",
            ),
            ("secret: [", "not cloud-config"),
        ] {
            let message = translate(&format!("## template: jinja\n#cloud-config\n{body}\n"))
                .unwrap_err()
                .message;
            assert!(
                message.contains(cause) && !message.contains("secret"),
                "{message}"
            );
        }
    }
}
