//! The platform and the login that an upstream provider uses for a cluster.

use kube::ResourceExt;
use refit_crds::provider::{CredentialsRef, InfrastructureProvider};
use serde_json::Value;

use crate::cluster::Snapshot;

/// Where a kind of InfraCluster has what one of Refit's drivers needs.
struct Upstream {
    kind: &'static str,
    driver: &'static str,
    identity: &'static str,
    /// Each key of the driver's config, with its place in the InfraCluster.
    config: &'static [(&'static str, &'static str)],
}

const UPSTREAMS: [Upstream; 4] = [
    Upstream {
        kind: "VSphereCluster",
        driver: "vsphere",
        identity: "/spec/identityRef",
        config: &[
            ("vcenterAddress", "/spec/server"),
            ("thumbprint", "/spec/thumbprint"),
        ],
    },
    Upstream {
        kind: "OpenStackCluster",
        driver: "openstack",
        identity: "/spec/identityRef",
        config: &[("cloudName", "/spec/identityRef/cloudName")],
    },
    Upstream {
        kind: "VCDCluster",
        driver: "cloud-director",
        identity: "/spec/userContext/secretRef",
        config: &[
            ("site", "/spec/site"),
            ("org", "/spec/org"),
            ("ovdc", "/spec/ovdc"),
            ("network", "/spec/ovdcNetwork"),
        ],
    },
    Upstream {
        kind: "YandexCluster",
        driver: "yandex",
        identity: "/spec/identityRef",
        config: &[("folderId", "/spec/folderID")],
    },
];

fn stated<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object
        .pointer(pointer)?
        .as_str()
        .filter(|it| !it.is_empty())
}

/// Gives the provider its type, config and login. The result says why it has no login, if it could have one.
pub fn adopt(
    provider: &mut InfrastructureProvider,
    infrastructure: &Value,
    snapshot: &Snapshot,
) -> Option<String> {
    let upstream = UPSTREAMS
        .iter()
        .find(|it| infrastructure["kind"] == it.kind)?;
    let (namespace, spec) = (provider.namespace(), &mut provider.spec);
    spec.type_ = upstream.driver.into();
    let mut machines = snapshot.templates.values();
    let datacenter =
        machines.find_map(|it| Some(("datacenter", stated(it, "/spec/template/spec/datacenter")?)));
    let settings = upstream
        .config
        .iter()
        .filter_map(|(key, place)| Some((*key, stated(infrastructure, place)?)));
    spec.config.extend(
        settings
            .chain(datacenter)
            .map(|(key, value)| (key.into(), value.into())),
    );

    let identity = infrastructure
        .pointer(upstream.identity)
        .unwrap_or(&Value::Null);
    let is_secret = ["/kind", "/type"]
        .iter()
        .all(|key| stated(identity, key).is_none_or(|it| it == "Secret"));
    let is_here = stated(identity, "/namespace").is_none_or(|it| Some(it) == namespace.as_deref());
    let Some(name) = stated(identity, "/name").filter(|_| is_secret && is_here) else {
        return Some("The cluster's login is in no Secret of this namespace. Name one in the provider's providerRef to have templates checked.".into());
    };
    spec.provider_ref = Some(CredentialsRef {
        name: name.into(),
        ..CredentialsRef::default()
    });
    None
}
