//! The site validates a request against its XML schema before it looks at the content.

use roxmltree::{Document, Node};
use wiremock::Request;

use super::{OVF, VCLOUD, VMW, bad_request, error};
use crate::fake::{Answer, wire::header};

/// Elements with the children that they may have, in order.
const SEQUENCES: &[(&str, &str)] = &[
    (
        "ComposeVAppParams",
        "Description VAppParent InstantiationParams SourcedItem AllEULAsAccepted",
    ),
    (
        "RecomposeVAppParams",
        "Description VAppParent InstantiationParams SourcedItem AllEULAsAccepted DeleteItem",
    ),
    (
        "SourcedItem",
        "Source VmGeneralParams VAppScopedLocalId InstantiationParams NetworkAssignment StorageProfile \
         LocalityParams ComputePolicy",
    ),
    (
        "VmGeneralParams",
        "Name Description NeedsCustomization RegenerateBiosUuid",
    ),
    (
        "ComputePolicy",
        "VmPlacementPolicy VmPlacementPolicyFinal VmSizingPolicy VmSizingPolicyFinal",
    ),
    (
        "GuestCustomizationSection",
        "Info Enabled ChangeSid VirtualMachineId CustomizationScript ComputerName",
    ),
    (
        "NetworkConnectionSection",
        "Info PrimaryNetworkConnectionIndex NetworkConnection Link",
    ),
    (
        "NetworkConnection",
        "NetworkConnectionIndex IpAddress ExternalIpAddress IsConnected MACAddress IpAddressAllocationMode \
         NetworkAdapterType",
    ),
    (
        "LeaseSettingsSection",
        "Info Link DeploymentLeaseInSeconds StorageLeaseInSeconds DeploymentLeaseExpiration StorageLeaseExpiration",
    ),
    ("NetworkConfigSection", "Info Link NetworkConfig"),
    ("NetworkConfig", "Link Description Configuration IsDeployed"),
    (
        "Configuration",
        "IpScopes ParentNetwork FenceMode RetainNetInfoAcrossDeployments",
    ),
    (
        "VirtualHardwareSection",
        "Info System Item ExtraConfig Link",
    ),
    (
        "VmAffinityRule",
        "Name IsEnabled IsMandatory Polarity VmReferences",
    ),
    ("Vm", "Description VmSpecSection"),
    (
        "VmSpecSection",
        "Info OsType NumCpus MemoryResourceMb DiskSection HardwareVersion",
    ),
    (
        "DiskSettings",
        "DiskId SizeMb UnitNumber BusNumber AdapterType ThinProvisioned StorageProfile overrideVmDefault",
    ),
    ("UndeployVAppParams", "UndeployPowerAction"),
    ("DiskAttachOrDetachParams", "Disk BusNumber UnitNumber"),
];

fn namespace(name: &str) -> &'static str {
    match name {
        "Info" | "System" | "Item" | "VirtualHardwareSection" => OVF,
        "ExtraConfig" => VMW,
        _ => VCLOUD,
    }
}

fn check(node: Node) -> Result<(), String> {
    let name = node.tag_name().name();
    let Some((_, sequence)) = SEQUENCES.iter().find(|(known, _)| *known == name) else {
        return Ok(());
    };
    let children: Vec<_> = node.children().filter(Node::is_element).collect();
    if name.ends_with("Section")
        && !children
            .first()
            .is_some_and(|first| first.has_tag_name((OVF, "Info")))
    {
        return Err(format!("{name} must start with ovf:Info"));
    }
    let mut last = 0;
    for child in children {
        let place = sequence
            .split(' ')
            .position(|allowed| child.has_tag_name((namespace(allowed), allowed)));
        last = place.filter(|&place| place >= last).ok_or_else(|| {
            format!(
                "Invalid content was found starting with element {:?}",
                child.tag_name()
            )
        })?;
    }
    Ok(())
}

/// The request's body, which must be a `root` sent as its own media type.
pub fn parse<'a>(request: &'a Request, root: &str) -> Result<Document<'a>, Answer> {
    parse_as(
        request,
        root,
        &format!("{}{}", root[..1].to_lowercase(), &root[1..]),
    )
}

pub fn parse_as<'a>(request: &'a Request, root: &str, media: &str) -> Result<Document<'a>, Answer> {
    let media = format!("application/vnd.vmware.vcloud.{media}+xml");
    if header(request, "content-type") != media {
        return Err(error(
            415,
            "UNSUPPORTED_MEDIA_TYPE",
            "The content type is not supported",
        ));
    }
    let document = Document::parse(str::from_utf8(&request.body).unwrap_or_default());
    let document = document.map_err(|problem| bad_request(&format!("Bad request: {problem}")))?;
    if !document
        .root_element()
        .has_tag_name((namespace(root), root))
    {
        return Err(bad_request(&format!("Bad request: {root} is expected")));
    }
    document
        .descendants()
        .try_for_each(check)
        .map_err(|problem| bad_request(&format!("cvc-complex-type: {problem}")))?;
    Ok(document)
}
