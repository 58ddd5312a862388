//! The datasources that cloud-init tries. On VMware, bootstrap data comes only through the one of that name.

use super::Subject;
use crate::{host::Host, install::put, problem::Result};

pub const SETTINGS: &str = "/etc/cloud/cloud.cfg.d";
const VMWARE: &str = "VMware";
/// Where no file states a list: those of the platforms that Refit drives.
const USUAL: [&str; 7] = [
    "NoCloud",
    "ConfigDrive",
    "OVF",
    "GCE",
    "OpenStack",
    "Ec2",
    "None",
];

/// The last file that states a list, and that list.
pub async fn stated(subject: Subject<'_>) -> Result<Option<(String, Vec<String>)>> {
    let mut paths = vec!["/etc/cloud/cloud.cfg".to_owned()];
    paths.extend(subject.list(SETTINGS, ".cfg").await?);
    let mut last = None;
    for path in paths {
        let settings: serde_json::Value =
            serde_saphyr::from_str(&subject.text(&path).await?).unwrap_or_default();
        if let Some(sources) = settings["datasource_list"].as_array() {
            let names = sources.iter().filter_map(|source| source.as_str());
            last = Some((path, names.map(Into::into).collect()));
        }
    }
    Ok(last)
}

/// The list with VMware first, if this is a VMware guest on which OVF may win.
pub async fn mended(subject: Subject<'_>) -> Result<Option<Vec<String>>> {
    if subject.program("vmtoolsd").await?.is_none() {
        return Ok(None);
    }
    let mut list = stated(subject)
        .await?
        .map_or(USUAL.map(Into::into).into(), |(_, list)| list);
    let first = list
        .iter()
        .find(|name| [VMWARE, "OVF"].contains(&name.as_str()));
    if first.is_none_or(|name| name == VMWARE) {
        return Ok(None);
    }
    list.retain(|name| name != VMWARE);
    list.insert(0, VMWARE.into());
    Ok(Some(list))
}

pub async fn put_vmware_first(host: &dyn Host) -> Result {
    let Some(list) = mended(Subject::Running(host)).await? else {
        return Ok(());
    };
    // The last file wins, and ds-identify reads only a list on one line.
    let line = format!("datasource_list: {}\n", serde_json::json!(list));
    put(host, &format!("{SETTINGS}/zz-refit-datasources.cfg"), &line).await
}
