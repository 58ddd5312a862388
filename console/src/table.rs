//! ClusterUpgrades as their printer columns. Whole objects are many times larger, and slow for the API server to write.

use axum::http::header::ACCEPT;
use kube::{
    Resource,
    api::{ListParams, Request},
};
use refit_controllers::runtime::objects::Objects;
use refit_crds::upgrade::ClusterUpgrade;
use serde::Deserialize;
use serde_json::Value;

use crate::problem::{Problem, Result};

const AS_TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Vec<Column>,
    rows: Option<Vec<Cells>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Deserialize)]
struct Cells {
    cells: Vec<Value>,
}

pub struct Line<'a> {
    columns: &'a [Column],
    cells: &'a [Value],
}

impl Line<'_> {
    /// Empty if the object has no value there.
    pub fn cell(&self, name: &str) -> String {
        let mut named = self.columns.iter().zip(self.cells);
        match named.find(|(column, _)| column.name == name) {
            Some((_, Value::String(text))) => text.clone(),
            Some((_, Value::Number(number))) => number.to_string(),
            _ => String::new(),
        }
    }
}

/// Those that match the field selector, which may be empty.
pub async fn upgrades<T>(objects: Objects, selector: &str, read: fn(Line) -> T) -> Result<Vec<T>> {
    let namespace = Some(objects.namespace.as_str()).filter(|it| !it.is_empty());
    let path = ClusterUpgrade::url_path(&(), namespace);
    let mut request = Request::new(&path)
        .list(&ListParams::default())
        .map_err(kube::Error::BuildRequest)?;
    // From the API server's cache: ten times as quick as etcd, and each open page asks every two seconds.
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("includeObject", "None"),
            ("resourceVersion", "0"),
            ("fieldSelector", selector),
        ])
        .finish();
    *request.uri_mut() = format!("{path}?{query}")
        .parse()
        .map_err(Problem::invalid)?;
    let accept = AS_TABLE.parse().map_err(Problem::invalid)?;
    request.headers_mut().insert(ACCEPT, accept);

    let table: Table = objects.client.request(request).await?;
    let columns = &table.column_definitions;
    let rows = table.rows.iter().flatten();
    Ok(rows
        .map(|Cells { cells }| read(Line { columns, cells }))
        .collect())
}
