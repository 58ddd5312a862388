//! Reads properties of managed objects.

use std::sync::Arc;

use super::{
    client::{Call, Client, Session},
    fault,
    xml::Ref,
};
use crate::{Error, ErrorKind, Result, element::Element, retry};

const PAGE_SIZE: u32 = 100;

/// A managed object, with one child of `properties` for each property that is set.
pub struct Object {
    pub id: Ref,
    pub properties: Element,
    /// Why a property is left out, when the login may not read it.
    denial: Option<Error>,
}

/// Those of the objects, all of one type, that still exist.
pub async fn read_all(client: &Client, ids: &[Ref], paths: &[&str]) -> Result<Vec<Object>> {
    let Some(first) = ids.first() else {
        return Ok(Vec::new());
    };
    let spec = Element::new("specSet")
        .child(property_spec(&first.kind, paths))
        .with(
            ids.iter()
                .map(|id| Element::new("objectSet").child(id.named("obj"))),
        )
        .field("reportMissingObjectsInResults", true);
    let objects = retrieve(client, &spec).await?;
    objects
        .iter()
        .find_map(|object| object.denial.clone())
        .map_or(Ok(objects), Err)
}

/// An object's properties, or `None` if it no longer exists.
pub async fn read(client: &Client, id: &Ref, paths: &[&str]) -> Result<Option<Element>> {
    Ok(read_all(client, std::slice::from_ref(id), paths)
        .await?
        .pop()
        .map(|object| object.properties))
}

/// The properties of an object that was just seen.
pub async fn read_existing(client: &Client, id: &Ref, paths: &[&str]) -> Result<Element> {
    read(client, id, paths).await?.ok_or_else(|| gone(id))
}

/// `root` and everything reached from it by following `edges`, each a type and a property. `wanted`
/// gives the properties to read by type, and must cover the root's.
///
/// Unlike a container view, this leaves nothing behind in the session if the call is dropped.
pub async fn walk(
    client: &Client,
    root: &Ref,
    edges: &[(&str, &str)],
    wanted: &[(&str, &[&str])],
) -> Result<Vec<Object>> {
    let name = |(kind, path): &(&str, &str)| format!("{kind}.{path}");
    let traversals = edges.iter().map(|edge| {
        Element::new("selectSet")
            .typed("TraversalSpec")
            .field("name", name(edge))
            .field("type", edge.0)
            .field("path", edge.1)
            .field("skip", false)
            .with(
                edges
                    .iter()
                    .map(|next| Element::new("selectSet").field("name", name(next))),
            )
    });
    let spec = Element::new("specSet")
        .with(
            wanted
                .iter()
                .map(|(kind, paths)| property_spec(kind, paths)),
        )
        .child(
            Element::new("objectSet")
                .child(root.named("obj"))
                .field("skip", false)
                .with(traversals),
        );
    let objects = retrieve(client, &spec).await?;
    // The root proves that an otherwise empty answer is a real one.
    if objects.iter().any(|object| object.id == *root) {
        Ok(objects)
    } else {
        Err(gone(root))
    }
}

fn gone(id: &Ref) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("vCenter no longer shows the {} {}", id.kind, id.value),
    )
}

fn property_spec(kind: &str, paths: &[&str]) -> Element {
    Element::new("propSet")
        .field("type", kind)
        .with(paths.iter().map(|path| Element::leaf("pathSet", path)))
}

async fn retrieve(client: &Client, spec: &Element) -> Result<Vec<Object>> {
    // A token is good for one use in one session, so any failure starts over at the first page.
    retry::idempotent(|| client.in_session(|session| pages(client, session, spec))).await
}

async fn pages(client: &Client, session: Arc<Session>, spec: &Element) -> Result<Vec<Object>> {
    let collector = session.service("propertyCollector")?;
    let options = Element::new("options").field("maxObjects", PAGE_SIZE);
    let mut call = Call::new("RetrievePropertiesEx", &collector, [spec.clone(), options]);
    let mut objects = Vec::new();
    loop {
        let reply = client.send(&session, &call).await?;
        for content in reply
            .all("returnval")
            .into_iter()
            .flat_map(|page| page.all("objects"))
        {
            objects.extend(object(content)?);
        }
        let Some(token) = reply.value_at("returnval/token") else {
            return Ok(objects);
        };
        call = Call::new(
            "ContinueRetrievePropertiesEx",
            &collector,
            [Element::leaf("token", token)],
        );
    }
}

fn object(content: &Element) -> Result<Option<Object>> {
    let id = content.required_ref("obj")?;
    let mut denial = None;
    // An ended login shows here, in a reply that is otherwise a success.
    for missing in content.all("missingSet") {
        let cause = missing
            .find("fault")
            .ok_or_else(|| missing.lacks("fault"))?;
        if cause
            .find("fault")
            .is_some_and(|fault| fault.schema_type() == "ManagedObjectNotFound")
        {
            return Ok(None);
        }
        let action = format!("reading {} of {}", missing.required_text("path")?, id.value);
        match fault::localized(&action, cause, ErrorKind::UnexpectedReply) {
            error if error.kind == ErrorKind::Forbidden => denial = Some(error),
            error => return Err(error),
        }
    }
    let values = content
        .all("propSet")
        .into_iter()
        .filter_map(|entry| Some(entry.find("val")?.renamed(entry.value_at("name")?)));
    Ok(Some(Object {
        properties: Element::new(&id.kind).with(values),
        id,
        denial,
    }))
}
