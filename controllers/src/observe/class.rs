//! Reads a cluster's ClusterClass, with the templates of its machines.

use refit_crds::capi::ClusterClass;
use refit_planner::cluster::{
    Observed,
    class::{Class, base_of, copy_name},
    topology::Topology,
};

use super::kinds;
use crate::{Error, Result, runtime::objects::Objects};

pub async fn observe(
    objects: &Objects,
    cluster: &str,
    topology: &Topology,
) -> Result<Observed<Class>> {
    match read(objects, cluster, topology).await {
        Ok(Some(class)) => Ok(Observed::Read(class)),
        Ok(None) => Ok(Observed::Failed("it does not exist".into())),
        Err(Error::Kube(kube::Error::Api(status))) if status.is_forbidden() => {
            Ok(Observed::Failed(status.message))
        }
        Err(error) => Err(error),
    }
}

async fn read(objects: &Objects, cluster: &str, topology: &Topology) -> Result<Option<Class>> {
    let (namespace, name) = topology.class_reference();
    let home = Objects::new(&objects.client, namespace.unwrap_or(&objects.namespace));
    let copy = objects.get_raw::<ClusterClass>(&copy_name(cluster)).await?;
    let base = copy
        .as_ref()
        .filter(|it| it["metadata"]["name"] == name)
        .and_then(base_of);
    let object = match home.get_raw::<ClusterClass>(base.unwrap_or(name)).await? {
        Some(object) => object,
        // A copy whose base has been deleted is a class like any other.
        None if base.is_some() => copy.clone().unwrap_or_default(),
        None => return Ok(None),
    };
    let mut class = Class {
        object,
        copy,
        ..Class::default()
    };
    for reference in class.machine_templates() {
        let template = kinds::get(&home, &reference).await?;
        class.templates.extend(template.map(|it| (reference, it)));
    }
    Ok(Some(class))
}
