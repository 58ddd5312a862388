//! The packages that the host's administrator has forbidden to change.

use crate::{
    host::Host,
    problem::{At, Result, check},
    survey::Family,
};

pub const DNF_CONF: &str = "/etc/dnf/dnf.conf";
const VERSION_LOCKS: &str = "/etc/dnf/plugins/versionlock.list";

#[derive(Default)]
pub struct Holds {
    /// By apt-mark or by dnf's versionlock, which the agent can lift and set.
    locked: Vec<String>,
    /// The patterns of `exclude=` in dnf.conf, which the agent never edits.
    excluded: Vec<String>,
}

impl Holds {
    pub async fn of(host: &dyn Host, family: Family) -> Result<Self> {
        if family == Family::Debian {
            let listed = host.query(&["apt-mark", "showhold"]).await.at("apt-mark")?;
            let listed = check(listed, "list holds")?;
            return Ok(Self {
                locked: listed.lines().map(Into::into).collect(),
                ..Self::default()
            });
        }
        // Asking dnf would fetch every repository's metadata. A line is NAME-EPOCH:VERSION-RELEASE.*
        let locks = text(host, VERSION_LOCKS).await?;
        let locks = locks.lines().filter(|line| !line.starts_with(['#', '!']));
        Ok(Self {
            locked: locks
                .filter_map(|lock| Some(lock.rsplitn(3, '-').nth(2)?.into()))
                .collect(),
            excluded: excludes(&text(host, DNF_CONF).await?),
        })
    }

    pub fn locks(&self, name: &str) -> bool {
        self.locked.iter().any(|locked| locked == name)
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|pattern| matches(pattern, name))
    }

    pub fn covers(&self, name: &str) -> bool {
        self.locks(name) || self.excludes(name)
    }
}

async fn text(host: &dyn Host, path: &str) -> Result<String> {
    let content = host.read(path).await.at(path)?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&content).into())
}

fn excludes(conf: &str) -> Vec<String> {
    // An indented line goes on with the value before it.
    let conf = conf.replace("\n ", " ").replace("\n\t", " ");
    let main = conf
        .lines()
        .skip_while(|line| line.trim() != "[main]")
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    main.filter_map(|line| line.split_once('='))
        .filter(|(key, _)| ["exclude", "excludepkgs"].contains(&key.trim()))
        .flat_map(|(_, patterns)| patterns.split([' ', ',', '\r']))
        .map(Into::into)
        .collect()
}

/// Of dnf's wildcards only `*` is understood. A simulation still finds what another one excludes.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    name.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).any(|skipped| tail.get(skipped..).is_some_and(|end| matches(rest, end)))
    })
}
