//! The traces that clients of removed APIs leave in an API server and in its objects.

use futures::{AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use kube::{
    Client, Resource,
    api::{DynamicObject, ListParams},
    core,
};
use refit_planner::checks::preflight::{
    Reading,
    apis::{Listing, Request, Span, Use, resource},
};

use crate::observe::pages::{Gap, Pages};

const METRICS_LIMIT: u64 = 128 << 20;

pub async fn requests(client: &Client, reading: &mut Reading<Request>) -> Result<(), Gap> {
    let request = core::Request::new("")
        .get("metrics", &Default::default())
        .map_err(kube::Error::BuildRequest)?;
    let mut text = std::pin::pin!(client.request_stream(request).await?.take(METRICS_LIMIT));
    let mut lines = (&mut text).lines();
    while let Some(line) = lines
        .try_next()
        .await
        .map_err(|error| Gap(format!("reading /metrics: {error}")))?
    {
        reading.found.extend(Request::parse(&line));
    }
    match text.limit() {
        0 => Err(Gap(format!(
            "/metrics is larger than {} MiB",
            METRICS_LIMIT >> 20
        ))),
        _ => Ok(()),
    }
}

pub async fn objects(client: &Client, span: Span, reading: &mut Reading<Use>) -> Result<(), Gap> {
    for (kind, listing) in span.listings() {
        if let Err(Gap(cause)) = list(client, kind, &listing, &mut reading.found).await {
            reading.gaps.push(cause);
        }
    }
    Ok(())
}

async fn list(
    client: &Client,
    kind: &str,
    listing: &Listing,
    found: &mut Vec<Use>,
) -> Result<(), Gap> {
    for version in &listing.through {
        let path = DynamicObject::url_path(&resource(version, kind), None);
        let mut pages = Pages {
            metadata_only: true,
            ..Pages::new(client, path, ListParams::default())
        };
        while let Some(objects) = pages.next::<DynamicObject>().await? {
            found.extend(
                objects
                    .iter()
                    .flat_map(|object| Use::of_stored(kind, &object.metadata)),
            );
        }
        if pages.served {
            return Ok(());
        }
    }
    for version in &listing.removed {
        match client.list_api_group_resources(version).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => return Err(error.into()),
            Ok(served)
                if served
                    .resources
                    .iter()
                    .any(|resource| resource.kind == kind) =>
            {
                return Err(Gap(format!(
                    "{kind} is served only as {version}, and to list it would count as a use"
                )));
            }
            Ok(_) => {}
        }
    }
    Ok(())
}
