//! The two ways in which bootstrap data can reach a guest.
//!
//! A payload arrives unchanged, but each of its files is small. The engine's own cloud-init takes
//! any size, but writes its keys above the data, which turns the Jinja header into a comment.

use std::net::{IpAddr, Ipv4Addr};

use crate::{Error, ErrorKind, Interface, Owner, Result, VmRequest, cloud_init, element::Element};

/// The default of the engine's `PayloadSize`, which counts UTF-16 units.
const PAYLOAD_FILE_LIMIT: usize = 8192;
/// The engine states no limit, but puts the script into the domain XML that it sends to the host.
const SCRIPT_LIMIT: usize = 256 << 10;
/// Undoes what the engine writes above. Of repeated keys the last counts, so the data can differ.
const SAFE_DEFAULTS: &str = "ssh_pwauth: false\ndisable_root: true\n";

pub enum Delivery {
    Payload,
    Initialization(Element),
}

fn refuse(problem: &str) -> Error {
    let message = format!(
        "bootstrap data over {PAYLOAD_FILE_LIMIT} characters goes through the engine's cloud-init, which {problem}"
    );
    Error::new(ErrorKind::InvalidRequest, message)
}

impl Delivery {
    /// `devices` are the guest's names for the interfaces.
    pub fn choose(
        request: &VmRequest,
        interfaces: &[Interface],
        devices: &[String],
    ) -> Result<Self> {
        cloud_init::refuse_ignition(&request.bootstrap)?;
        let data = &request.bootstrap.data;
        if data.encode_utf16().count() <= PAYLOAD_FILE_LIMIT {
            return Ok(Self::Payload);
        }
        cloud_init::check_size(data.len(), SCRIPT_LIMIT)?;
        let mut initialization = Element::new("initialization").with([
            Element::leaf("host_name", &request.owner.name),
            Element::leaf("custom_script", script(data, &request.owner)?),
        ]);
        // Without a configuration, cloud-init asks DHCP on the first interface, whatever its name.
        if !matches!(interfaces, [only] if only.addresses.is_empty() && only.nameservers.is_empty())
        {
            initialization
                .children
                .extend(network(interfaces, devices)?);
        }
        Ok(Self::Initialization(initialization))
    }

    /// The part of a VM that carries the data. `macs` are those of `interfaces`.
    pub fn element(
        &self,
        request: &VmRequest,
        interfaces: &[Interface],
        macs: &[String],
    ) -> Element {
        if let Self::Initialization(initialization) = self {
            return initialization.clone();
        }
        let network = cloud_init::network(interfaces.iter().zip(macs.iter().map(String::as_str)));
        let files = [
            (
                "meta-data",
                cloud_init::metadata(&request.owner).to_string(),
            ),
            ("network-config", network.to_string()),
            ("user-data", request.bootstrap.data.clone()),
        ];
        let files = files.map(|(name, content)| {
            Element::new("file").with([
                Element::leaf("name", name),
                Element::leaf("content", content),
            ])
        });
        Element::new("payloads").with([Element::new("payload").with([
            Element::leaf("type", "cdrom"),
            Element::leaf("volume_id", "cidata"),
            Element::new("files").with(files),
        ])])
    }
}

fn script(data: &str, owner: &Owner) -> Result<String> {
    let body = match data.split_once('\n') {
        Some((header, body))
            if header
                .replace(' ', "")
                .trim()
                .eq_ignore_ascii_case("##template:jinja") =>
        {
            fill_in(body, owner)?
        }
        _ => data.to_owned(),
    };
    if !body.trim_start().starts_with("#cloud-config")
        || body.lines().any(|line| line.trim_end() == "---")
    {
        return Err(refuse(
            "takes only one #cloud-config document, without a --- line",
        ));
    }
    Ok(format!("{SAFE_DEFAULTS}{body}"))
}

/// Does for the host name and the instance id what cloud-init's Jinja would have done.
fn fill_in(template: &str, owner: &Owner) -> Result<String> {
    let unsupported = |at: usize| {
        let line = template[..at].matches('\n').count() + 2;
        refuse(&format!(
            "runs no Jinja; Refit fills in only the host name and instance id, and line {line} has more"
        ))
    };
    if let Some(at) = template.find("{%").or_else(|| template.find("{#")) {
        return Err(unsupported(at));
    }
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let at = template.len() - after.len();
        let (expression, after) = after.split_once("}}").ok_or_else(|| unsupported(at))?;
        let expression = expression.trim();
        let key = ["ds.meta_data.", "v1."]
            .iter()
            .find_map(|scope| expression.strip_prefix(scope));
        filled += before;
        filled += match key.unwrap_or(expression) {
            "hostname" | "local_hostname" => &owner.name,
            "instance_id" => &owner.marker,
            _ => return Err(unsupported(at)),
        };
        rest = after;
    }
    Ok(filled + rest)
}

fn network(interfaces: &[Interface], devices: &[String]) -> Result<Vec<Element>> {
    // The engine adds no MAC address, so with a wrong guess at a name the node would have no network.
    if devices.len() < interfaces.len() {
        return Err(refuse(
            "finds interfaces by their names in the guest: list one for each in options.guestInterfaces",
        ));
    }
    let configurations = interfaces
        .iter()
        .zip(devices)
        .map(|(interface, device)| nic_configuration(interface, device));
    let mut elements =
        vec![Element::new("nic_configurations").with(configurations.collect::<Result<Vec<_>>>()?)];
    let servers = interfaces
        .iter()
        .flat_map(|interface| &interface.nameservers);
    let servers: Vec<_> = servers.map(IpAddr::to_string).collect();
    if !servers.is_empty() {
        elements.push(Element::leaf("dns_servers", servers.join(" ")));
    }
    Ok(elements)
}

fn nic_configuration(interface: &Interface, device: &str) -> Result<Element> {
    let mut nic = Element::new("nic_configuration").with([
        Element::leaf("name", device),
        Element::leaf("on_boot", true),
    ]);
    for (is_v4, protocol, field) in [
        (true, "boot_protocol", "ip"),
        (false, "ipv6_boot_protocol", "ipv6"),
    ] {
        let family: Vec<_> = interface
            .addresses
            .iter()
            .filter(|fixed| fixed.address.is_ipv4() == is_v4)
            .collect();
        match family[..] {
            [] if is_v4 && interface.addresses.is_empty() => {
                nic.children.push(Element::leaf(protocol, "dhcp"))
            }
            [] => nic.children.push(Element::leaf(protocol, "none")),
            [fixed] => {
                let mask = Ipv4Addr::from(!u32::MAX.unbounded_shr(fixed.prefix.into()));
                let netmask = if is_v4 {
                    mask.to_string()
                } else {
                    fixed.prefix.to_string()
                };
                let ip = Element::new(field)
                    .with([
                        Element::leaf("address", fixed.address),
                        Element::leaf("netmask", netmask),
                    ])
                    .with(
                        fixed
                            .gateway
                            .map(|gateway| Element::leaf("gateway", gateway)),
                    );
                nic.children.extend([Element::leaf(protocol, "static"), ip]);
            }
            _ => {
                return Err(refuse(
                    "takes one IPv4 and one IPv6 address for each interface",
                ));
            }
        }
    }
    Ok(nic)
}
