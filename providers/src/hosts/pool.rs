//! The hosts in a provider's `config`, and which of them a machine may take.

use std::{collections::BTreeMap, net::IpAddr};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{Address, AddressType, Config, Error, ErrorKind, Result, VmRequest};

const LIMIT: usize = 500;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Host {
    pub name: String,
    pub address: String,
    #[serde(default = "ssh_port")]
    pub port: u16,
    #[serde(default)]
    pub user: String,
    /// The key's type and its base64, and nothing else once it has been read.
    pub host_key: String,
    #[serde(default)]
    zone: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

fn ssh_port() -> u16 {
    22
}

fn is_word(text: &str, also: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || also.contains(character);
    (1..=253).contains(&text.len()) && !text.starts_with('-') && text.chars().all(is_allowed)
}

/// Takes a line of a `.pub` file or of `ssh-keyscan`. The key's own bytes begin with its type.
fn public_key(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_key = |pair: &&[&str]| {
        let header = [&(pair[0].len() as u32).to_be_bytes(), pair[0].as_bytes()].concat();
        BASE64_STANDARD
            .decode(pair[1])
            .is_ok_and(|key| key.len() > header.len() && key.starts_with(&header))
    };
    words.windows(2).find(is_key).map(|pair| pair.join(" "))
}

/// At least one host.
pub fn read(config: Config) -> Result<Vec<Host>> {
    let entries = config
        .value("hosts")
        .and_then(|hosts| hosts.as_array())
        .filter(|it| (1..=LIMIT).contains(&it.len()));
    let entries = entries
        .ok_or_else(|| config.invalid("hosts", &format!("must be a list of 1 to {LIMIT} hosts")))?;
    let user = config.text("user")?.unwrap_or_else(|| "root".into());
    let mut pool = Vec::<Host>::new();
    for (index, entry) in entries.iter().enumerate() {
        let invalid = |problem: &str| config.invalid(&format!("hosts[{index}]"), problem);
        let mut host = Host::deserialize(entry)
            .map_err(|error| invalid(&format!("is not a host: {error}")))?;
        if host.user.is_empty() {
            host.user.clone_from(&user);
        }
        let key = public_key(&host.host_key);
        host.host_key =
            key.ok_or_else(|| invalid("needs a hostKey such as \"ssh-ed25519 AAAA...\""))?;
        let is_twin = |other: &&Host| {
            other.name == host.name || (&other.address, other.port) == (&host.address, host.port)
        };
        if !is_word(&host.name, "-_.") || !is_word(&host.user, "-_.@") {
            return Err(invalid(
                "needs a name and a user made of letters, digits, dots and dashes",
            ));
        } else if host.address.parse::<IpAddr>().is_err() && !is_word(&host.address, "-.") {
            return Err(invalid("needs an IP address or a DNS name as its address"));
        } else if let Some(twin) = pool.iter().find(is_twin) {
            return Err(invalid(&format!(
                "has the name or the address of {}",
                twin.name
            )));
        }
        pool.push(host);
    }
    Ok(pool)
}

impl Host {
    pub(super) fn addresses(&self) -> Vec<Address> {
        let type_ = if self.address.parse::<IpAddr>().is_ok() {
            AddressType::InternalIP
        } else {
            AddressType::Hostname
        };
        vec![Address {
            type_,
            address: self.address.clone(),
        }]
    }

    /// Each machine prefers the hosts in an order of its own, so machines that start together seldom collide.
    pub(super) fn rank(&self, marker: &str) -> Vec<u8> {
        digest(&SHA256, format!("{marker}/{}", self.name).as_bytes())
            .as_ref()
            .into()
    }
}

/// What a machine asks of its host.
pub struct Wish<'a> {
    zone: Option<&'a String>,
    labels: BTreeMap<String, String>,
}

impl<'a> Wish<'a> {
    pub fn of(request: &'a VmRequest) -> Result<Self> {
        if request
            .cpus
            .or(request.memory_mib)
            .or(request.disk_gib)
            .is_some()
            || !request.interfaces.is_empty()
        {
            let message = "a host has the size and the network that it has; choose one with options.hostLabels";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let options = Config::options(&request.options, &["hostLabels"])?;
        let labels = options
            .value("hostLabels")
            .map(BTreeMap::deserialize)
            .transpose();
        let labels =
            labels.map_err(|_| options.invalid("hostLabels", "must map names to texts"))?;
        Ok(Self {
            zone: request.zone.as_ref(),
            labels: labels.unwrap_or_default(),
        })
    }

    pub fn admits(&self, host: &Host) -> bool {
        self.zone
            .is_none_or(|zone| host.zone.as_ref() == Some(zone))
            && self
                .labels
                .iter()
                .all(|(name, value)| host.labels.get(name) == Some(value))
    }
}
