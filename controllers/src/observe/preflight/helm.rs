//! Helm's release Secrets. Their values and manifests can hold passwords, so only the chart's version and the
//! objects' kinds and names are kept.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource, ResourceExt, api::ListParams};
use refit_crds::manifests::{self, RepeatedKeys};
use refit_planner::{
    checks::preflight::{
        Reading,
        add_ons::Chart,
        apis::{Span, Use, Writer},
    },
    rules,
};
use serde::Deserialize;

use crate::observe::pages::{Gap, Pages};

/// A Secret has up to 1 MiB.
const PAGE: u32 = 20;
const UNPACKED_LIMIT: u64 = 32 << 20;

#[derive(Deserialize)]
struct Rendered {
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Rendered>>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    chart: StoredChart,
    #[serde(flatten)]
    rendered: Rendered,
}

#[derive(Default, Deserialize)]
struct StoredChart {
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    version: String,
    app_version: String,
    kube_version: String,
}

pub async fn releases(
    client: &Client,
    span: Span,
    used: &mut Reading<Use>,
    charts: &mut Reading<Chart>,
) -> Result<(), Gap> {
    let deployed = ListParams::default()
        .labels("owner=helm,status=deployed")
        .fields("type=helm.sh/release.v1");
    let mut pages = Pages::new(client, Secret::url_path(&(), None), deployed.limit(PAGE));
    while let Some(page) = pages.next::<Secret>().await? {
        for secret in page {
            let release = name_of(&secret);
            let gap = |problem| format!("release {release} {problem}");
            let read = tokio::task::spawn_blocking(move || {
                let (chart, rendered) = open(&secret)?;
                let writer = Writer::Helm(chart.release.clone());
                Ok((
                    chart,
                    span.may_remove_apis().then(|| uses(&rendered, &writer)),
                ))
            });
            match read.await.unwrap_or(Err("cannot be read")) {
                Ok((chart, uses)) => {
                    charts.found.push(chart);
                    match uses.transpose() {
                        Ok(uses) => used.found.extend(uses.into_iter().flatten()),
                        Err(problem) => used.gaps.push(gap(problem)),
                    }
                }
                Err(problem) => {
                    used.gaps.push(gap(problem));
                    charts.gaps.push(gap(problem));
                }
            }
        }
    }
    Ok(())
}

fn name_of(secret: &Secret) -> String {
    let name = secret.labels().get("name").cloned();
    let namespace = secret.namespace().unwrap_or_default();
    format!("{namespace}/{}", name.unwrap_or_else(|| secret.name_any()))
}

/// The error completes "the release ...".
pub fn chart_in(secret: &Secret) -> Result<Chart, &'static str> {
    open(secret).map(|(chart, _)| chart)
}

fn open(secret: &Secret) -> Result<(Chart, Rendered), &'static str> {
    let stored = secret.data.as_ref().and_then(|keys| keys.get("release"));
    let Stored { chart, rendered } = unpack(stored.map_or(&[], |it| &it.0))?;
    let Metadata {
        name,
        version,
        app_version,
        kube_version,
    } = chart.metadata;
    let release = name_of(secret);
    Ok((
        Chart {
            release,
            name,
            version,
            app_version,
            kube_version,
        },
        rendered,
    ))
}

/// The errors are fixed, since a parser's could quote the release.
fn unpack(stored: &[u8]) -> Result<Stored, &'static str> {
    let mut json = BASE64_STANDARD
        .decode(stored)
        .map_err(|_| "is not in base64")?;
    if json.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut json);
        GzDecoder::new(&packed[..])
            .take(UNPACKED_LIMIT + 1)
            .read_to_end(&mut json)
            .map_err(|_| "is damaged")?;
    }
    if json.len() as u64 > UNPACKED_LIMIT {
        return Err("unpacks to more than 32 MiB");
    }
    serde_json::from_slice(&json).map_err(|_| "is not a Helm release")
}

fn uses(release: &Rendered, writer: &Writer) -> Result<Vec<Use>, &'static str> {
    let texts = std::iter::once(release)
        .chain(release.hooks.iter().flatten())
        .map(|part| &part.manifest);
    let versions: Vec<_> = rules::releases()
        .iter()
        .flat_map(|release| &release.removed_apis)
        .collect();
    // Most documents name no old version, and need no parsing.
    let may_matter = |document: &&str| {
        let mut stated = document.lines().filter(|line| line.contains("apiVersion"));
        stated.any(|line| versions.iter().any(|api| line.contains(&api.api_version)))
    };
    let mut uses = Vec::new();
    for document in texts
        .flat_map(|text| text.split("\n---"))
        .filter(may_matter)
    {
        let keep = |object, _| uses.extend(Use::of_manifest(&object, writer.clone()));
        manifests::parse(document.as_bytes(), RepeatedKeys::LastWins, keep)
            .map_err(|_| "holds invalid YAML")?;
    }
    Ok(uses)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
    use serde_json::json;

    use super::*;

    fn count(json: &[u8]) -> Result<usize, &'static str> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(json).unwrap();
        let stored = BASE64_STANDARD.encode(packed.finish().unwrap());
        uses(
            &unpack(stored.as_bytes())?.rendered,
            &Writer::Helm("shop/web".into()),
        )
        .map(|uses| uses.len())
    }

    #[test]
    fn manifests_and_hooks_are_read_and_references_are_not_uses() {
        let job = "# Source: web/job.yaml\napiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: a, name: b}\n";
        let reference = "apiVersion: v1\nkind: ConfigMap\ndata:\n  apiVersion: batch/v1beta1\n  kind: CronJob\n";
        let release = json!({"manifest": format!("---\n{job}---\n{reference}---\n{job}"), "hooks": [{"manifest": job}]});
        assert_eq!(count(release.to_string().as_bytes()), Ok(3));
        assert_eq!(count(br#"{"hooks": null}"#), Ok(0));
    }

    #[test]
    fn a_release_that_cannot_be_read_is_not_taken_as_clean() {
        assert_eq!(
            count(br#"{"manifest": "apiVersion: batch/v1beta1\npassword: [hunter2"}"#),
            Err("holds invalid YAML")
        );
        assert_eq!(count(b"hunter2"), Err("is not a Helm release"));
        assert_eq!(
            count(&vec![b' '; UNPACKED_LIMIT as usize + 1]),
            Err("unpacks to more than 32 MiB")
        );
    }
}
