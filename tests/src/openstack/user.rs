//! A logged-in user of the services, who shares no code with the driver.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::stack::Stack;

#[derive(Clone)]
pub struct User {
    pub id: String,
    pub(super) stack: Arc<Stack>,
    client: Client,
    token: String,
}

impl User {
    pub(super) async fn log_in(
        stack: Arc<Stack>,
        name: &str,
        password: &str,
        project: &str,
    ) -> Result<Self> {
        // A pooled connection would die with the runtime of the test that opened it.
        let client = refit_mocks::http_client()
            .pool_max_idle_per_host(0)
            .build()?;
        let domain = json!({"id": "default"});
        let user = json!({"name": name, "domain": domain, "password": password});
        let body = json!({"auth": {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": project, "domain": domain}},
        }});
        let reply = client
            .post(stack.url("/identity/v3/auth/tokens")?)
            .json(&body)
            .send()
            .await?
            .error_for_status()?;
        let token = reply
            .headers()
            .get("x-subject-token")
            .context("Keystone gave no token")?
            .to_str()?
            .into();
        let id = text(&reply.json::<Value>().await?["token"]["user"]["id"])?;
        Ok(Self {
            id,
            stack,
            client,
            token,
        })
    }

    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let request = self
            .client
            .request(method, self.stack.url(path)?)
            .header("x-auth-token", &self.token);
        Ok(if path.starts_with("/compute") {
            request.header("openstack-api-version", "compute 2.60")
        } else {
            request
        })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        send(self.request(Method::GET, path)?).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        send(self.request(Method::POST, path)?.json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value> {
        send(self.request(Method::PUT, path)?.json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        send(self.request(Method::DELETE, path)?).await.map(drop)
    }

    /// Posts `{kind: fields}` and gives the new thing's id.
    pub async fn create(&self, path: &str, kind: &str, fields: Value) -> Result<String> {
        text(&self.post(path, json!({kind: fields})).await?[kind]["id"])
    }

    /// The array under `key`.
    pub async fn list(&self, path: &str, key: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?[key].take())?)
    }
}

pub(super) async fn send(request: RequestBuilder) -> Result<Value> {
    let reply = request.send().await?;
    let (status, url) = (reply.status(), reply.url().clone());
    let body = reply.text().await?;
    ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(if body.is_empty() {
        Value::Null
    } else {
        serde_json::from_str(&body)?
    })
}

pub(super) fn text(value: &Value) -> Result<String> {
    Ok(value
        .as_str()
        .with_context(|| format!("{value} is not text"))?
        .into())
}
