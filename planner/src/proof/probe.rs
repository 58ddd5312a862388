//! What a proof's VM runs, and what it sends back.

use refit_crds::proof::Host;
use serde_json::json;

pub const REPORT_LIMIT: usize = 2048;
const VALUE_LIMIT: usize = 100;
const PATH: &str = "/run/refit-probe.sh";

/// The VM's whole bootstrap data. The token is good for one report of this proof, and for nothing else.
pub fn user_data(url: &str, token: &str) -> String {
    let config = json!({
        "write_files": [{"path": PATH, "content": include_str!("probe.sh")}],
        "runcmd": [["sh", PATH, url, token]],
    });
    format!("#cloud-config\n{config}\n")
}

/// The image chooses every byte of a report, so an error quotes none of it.
pub fn parse(report: &[u8]) -> Result<Host, String> {
    let text = str::from_utf8(report).map_err(|_| "it is not text")?;
    let value = |key: &str| {
        let mut values = text
            .lines()
            .filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".+-_~:/".contains(c);
        match (values.next(), values.next()) {
            (Some(""), None) => Ok(None),
            (Some(value), None) if value.len() <= VALUE_LIMIT && value.chars().all(is_plain) => {
                Ok(Some(value.into()))
            }
            (Some(_), None) => Err(format!(
                "its {key} is not a word of up to {VALUE_LIMIT} characters"
            )),
            _ => Err(format!("it does not state {key} exactly once")),
        }
    };
    let cgroup = |file_system: String| match file_system.as_str() {
        "cgroup2fs" => Some(2),
        "tmpfs" => Some(1),
        _ => None,
    };
    Ok(Host {
        kubelet: value("kubelet")?,
        kubeadm: value("kubeadm")?,
        cgroup: value("cgroup")?.and_then(cgroup),
        runtime: value("runtime")?,
        kernel: value("kernel")?,
    })
}
