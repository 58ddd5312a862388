//! The text that goes to a host's shell, and the answer. Each script is host.sh, followed by a call of one function.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Call, Report, Stage, bootstrap, pool::Wish};
use crate::{Error, ErrorKind, Result, VmRequest};

const FUNCTIONS: &str = include_str!("host.sh");
pub const LOG: &str = "/var/lib/refit-host/claim/log";

/// One word for the shell.
pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// One word that `decode` in host.sh turns back into these bytes.
pub fn encode(content: impl AsRef<[u8]>) -> String {
    quote(&BASE64_STANDARD.encode(content))
}

pub fn call(call: Call) -> String {
    let line = match call {
        Call::Status => "true".into(),
        Call::Claim { marker } => format!("claim {}", quote(marker)),
        Call::Start { marker, job } => format!("start {} {}", quote(marker), encode(job)),
        Call::Release { marker, reboot } => {
            format!(
                "release {} {reboot} {}",
                quote(marker),
                encode(format!("{FUNCTIONS}reset\n"))
            )
        }
    };
    // The braces make a script that was cut short a syntax error.
    format!("{FUNCTIONS}{{ answer {line}; }}\n")
}

/// What makes a claimed host the request's node, or why the request is refused.
pub fn job(request: &VmRequest) -> Result<String> {
    Wish::of(request)?;
    let refuse = |message: String| Error::new(ErrorKind::InvalidRequest, message);
    let version = request
        .kube_version
        .as_ref()
        .ok_or_else(|| refuse("the Machine has no spec.version".into()))?;
    let source = request.source.as_ref();
    let source = source.ok_or_else(|| {
        refuse(format!(
            "the provider's spec.sources has no entry for {version}"
        ))
    })?;
    source
        .supply()
        .map_err(|fault| refuse(format!("the source of {version}: {fault}")))?;
    let steps = bootstrap::steps(&request.bootstrap, &request.owner)?;
    let (name, version) = (quote(&request.owner.name), quote(&version.to_string()));
    let source = encode(serde_json::json!(source).to_string());
    Ok(format!(
        "{FUNCTIONS}bootstrap() {{\n{steps}}}\nprovision {name} {version} {source}\n"
    ))
}

/// A login script may have printed other lines.
pub fn report(output: &str) -> Option<Report> {
    let line = output
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("refit-host: "))?;
    match line.split_once(' ').unwrap_or((line, "")) {
        ("free", "") => Some(Report::Free),
        ("unfit", cause) => Some(Report::Unfit(cause.into())),
        ("claimed", rest) => {
            let mut words = rest.splitn(3, ' ');
            let (marker, stage) = (
                words.next().filter(|marker| !marker.is_empty())?.into(),
                words.next()?,
            );
            let error = words
                .next()
                .filter(|error| !error.is_empty())
                .map(Into::into);
            let stage = match stage {
                "idle" => Stage::Idle { error },
                "working" => Stage::Working { error },
                "done" => Stage::Done,
                "failed" => Stage::Failed,
                "releasing" => Stage::Releasing { error },
                _ => return None,
            };
            Some(Report::Claimed { marker, stage })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_answer_is_read() {
        let stage = Stage::Idle {
            error: Some("wrong checksum: x".into()),
        };
        let answer = "Welcome\nrefit-host: claimed m idle wrong checksum: x\n";
        assert_eq!(
            report(answer),
            Some(Report::Claimed {
                marker: "m".into(),
                stage
            })
        );
        for broken in [
            "",
            "free",
            "refit-host: fre",
            "refit-host: claimed m",
            "refit-host: claimed  done",
        ] {
            assert_eq!(report(broken), None, "{broken}");
        }
    }
}
