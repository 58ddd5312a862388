//! Recognises add-ons, by their images, Helm's records and what installs them.

use refit_crds::{
    add_on::AddOnRanges,
    version::Version,
    wording::{Text, ToText, text},
};
use serde_json::Value;

use crate::{
    checks::preflight::common::{clipped, text},
    cluster::{releases::Release, topology::list},
    rules::add_ons::{self, Catalog},
};

/// A known image in a workload.
#[derive(Clone, Debug)]
pub struct Sighting {
    add_on: String,
    version: Option<Version>,
    place: String,
}

/// What Helm has recorded of a release's chart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    /// As NAMESPACE/NAME.
    pub release: String,
    pub name: String,
    pub version: String,
    pub app_version: String,
    pub kube_version: String,
}

pub struct Installed {
    pub version: Option<Version>,
    pub place: Text,
}

impl Installed {
    pub fn title(&self, name: &str) -> Text {
        let version = self.version.as_ref().map(|it| format!(" {it}"));
        text!(
            "{name}{version} ({place})",
            name,
            version = version.unwrap_or_default(),
            place = self.place
        )
    }
}

impl Sighting {
    /// `object` is a pod, or anything with a template of one.
    pub fn all_in(catalog: &Catalog, kind: &str, object: &Value) -> Vec<Self> {
        let pod = object
            .pointer("/spec/template/spec")
            .unwrap_or(&object["spec"]);
        let [namespace, name] =
            ["/metadata/namespace", "/metadata/name"].map(|it| text(object, it));
        let sight = |container: &Value| {
            let (path, tag) = split_image(container["image"].as_str()?);
            let ranges = catalog.by_image(path)?;
            let stated = match &ranges.version_label {
                Some(label) => object["metadata"]["labels"][label].as_str(),
                None => tag,
            };
            Some(Self {
                add_on: ranges.name.clone(),
                version: stated.and_then(add_ons::numbers),
                place: format!(
                    "{kind} {}",
                    format!("{namespace}/{name}").trim_start_matches('/')
                ),
            })
        };
        list(&pod["containers"]).iter().filter_map(sight).collect()
    }
}

/// The path and the tag. A registry's port is no tag.
fn split_image(image: &str) -> (&str, Option<&str>) {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    match named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((path, tag)) => (path, Some(tag)),
        None => (named, None),
    }
}

/// Each version of the add-on, by the closest evidence that tells one.
pub fn of(
    ranges: &AddOnRanges,
    images: &[Sighting],
    charts: &[Chart],
    releases: &[Release],
) -> Vec<Installed> {
    let images = images.iter().filter(|it| it.add_on == ranges.name);
    let by_image = images.map(|it| Installed {
        version: it.version.clone(),
        place: clipped(&it.place).to_text(),
    });
    let charts = charts.iter().filter(|it| ranges.charts.contains(&it.name));
    let by_helm = charts.map(|it| Installed {
        version: add_ons::numbers(&it.app_version)
            .or_else(|| add_ons::in_chart(ranges, &it.version)),
        place: text!("Helm release {release}", release = clipped(&it.release)),
    });
    let releases = releases
        .iter()
        .filter(|it| ranges.charts.contains(&it.chart));
    let by_installer = releases.map(|it| Installed {
        version: add_ons::in_chart(ranges, it.running.as_ref().unwrap_or(&it.stated)),
        place: clipped(&it.object.title()).to_text(),
    });
    let mut kinds: [Vec<_>; 3] = [
        by_image.collect(),
        by_helm.collect(),
        by_installer.collect(),
    ];
    let tells_version = |found: &Vec<Installed>| found.iter().any(|it| it.version.is_some());
    let closest = kinds.iter().position(tells_version);
    let closest = closest.or_else(|| kinds.iter().position(|found| !found.is_empty()));
    let mut found = closest
        .map(|at| std::mem::take(&mut kinds[at]))
        .unwrap_or_default();
    found.sort_by(|a, b| a.version.cmp(&b.version));
    found.dedup_by(|a, b| a.version == b.version);
    found
}
