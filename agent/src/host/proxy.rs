//! The proxy settings that a host has, which every command of the agent gets.

use std::collections::BTreeMap;

use crate::shell;

/// What the `proxy` section writes.
pub const FILE: &str = "/etc/refit/proxy.env";
pub const NAMES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];
pub const LOOPBACK: &str = "localhost,127.0.0.1,::1";
/// Where administrators and image-builder state a proxy, strongest first: a path, or a folder and an ending.
const PLACES: [(&str, Option<&str>); 5] = [
    ("/etc/environment", None),
    ("/etc/systemd/system.conf.d", Some(".conf")),
    ("/etc/systemd/system.conf", None),
    ("/etc/profile.d", Some("proxy.sh")),
    ("/etc/systemd/system/containerd.service.d", Some(".conf")),
];

pub type Variables = BTreeMap<String, String>;

/// The variables of the first place that names a proxy. `inherited` is the agent's own environment.
pub fn variables(
    read: impl Fn(&str) -> Option<String>,
    list: impl Fn(&str) -> Vec<String>,
    inherited: impl IntoIterator<Item = (String, String)>,
) -> Variables {
    let stated = |(place, ending): (&str, Option<&str>)| {
        let paths = match ending {
            None => vec![place.to_owned()],
            Some(ending) => list(place)
                .iter()
                .filter(|name| name.ends_with(ending))
                .map(|name| format!("{place}/{name}"))
                .collect(),
        };
        let text = crate::lines(paths.iter().filter_map(|path| read(path)));
        complete(assignments(&text))
    };
    stated((FILE, None))
        .or_else(|| complete(inherited))
        .or_else(|| PLACES.into_iter().find_map(stated))
        .unwrap_or_default()
}

/// Each NAME=VALUE in a shell script, an environment file or a systemd unit.
fn assignments(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let in_unit = ["Environment=", "DefaultEnvironment="]
            .iter()
            .find_map(|key| line.strip_prefix(key));
        let words = match in_unit {
            Some(rest) => shell::words(&rest.replace("%%", "%")),
            None => shell::words(line),
        };
        for word in words
            .iter()
            .take_while(|word| !word.starts_with(['#', ';']))
        {
            // Only a shell could tell what another variable stands for.
            let assignment = word
                .split_once('=')
                .filter(|(_, value)| !value.starts_with('$'));
            found.extend(assignment.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
    }
    found
}

/// curl and apt read some names only in lower case, and other programs only in upper case. None without a proxy.
fn complete(given: impl IntoIterator<Item = (String, String)>) -> Option<Variables> {
    let mut variables: Variables = given
        .into_iter()
        .filter(|(name, value)| NAMES.contains(&name.as_str()) && !value.is_empty())
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect();
    let direct = variables.remove("no_proxy");
    if variables.is_empty() {
        return None;
    }
    let direct = match direct {
        None => LOOPBACK.into(),
        Some(all) if all == "*" => all,
        Some(some) => format!("{some},{LOOPBACK}"),
    };
    variables.insert("no_proxy".into(), direct);
    for (name, value) in variables.clone() {
        variables.insert(name.to_uppercase(), value);
    }
    Some(variables)
}
