//! The Secret's clouds.yaml. osauth's own loader is not used: it reads the manager's files and
//! environment, and builds an HTTP client of its own.

use std::collections::{BTreeMap, HashMap};

use openstack::{IdOrName, InterfaceType, session::Session};
use osauth::identity::{ApplicationCredential, Password};
use reqwest::{Client, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{Config, Credentials, Error, ErrorKind, Result, http};

#[derive(Deserialize)]
struct File {
    clouds: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    auth: Auth,
    auth_type: Option<String>,
    region_name: Option<String>,
    interface: Option<String>,
    endpoint_type: Option<String>,
    compute_endpoint_override: Option<String>,
    image_endpoint_override: Option<String>,
    network_endpoint_override: Option<String>,
    block_storage_endpoint_override: Option<String>,
}

#[derive(Default, Deserialize)]
struct Auth {
    auth_url: Option<String>,
    username: Option<String>,
    user_id: Option<String>,
    password: Option<SecretString>,
    user_domain_name: Option<String>,
    user_domain_id: Option<String>,
    project_id: Option<String>,
    project_name: Option<String>,
    project_domain_name: Option<String>,
    project_domain_id: Option<String>,
    domain_name: Option<String>,
    domain_id: Option<String>,
    application_credential_id: Option<String>,
    application_credential_name: Option<String>,
    application_credential_secret: Option<SecretString>,
}

enum Identity {
    Password(Password),
    Application(ApplicationCredential),
}

pub struct Cloud {
    /// Keystone's, ending in `/v3`.
    pub auth_url: Url,
    pub region: Option<String>,
    identity: Identity,
    interface: InterfaceType,
    overrides: HashMap<String, Url>,
}

/// The shared client, which also trusts the Secret's `cacert`, the key that the upstream provider reads.
pub fn client(config: Config, credentials: &Credentials) -> Result<Client> {
    let authority = credentials.get("ca.crt").or(credentials.get("cacert"));
    http::client(
        config,
        &authority
            .map(|pem| ("ca.crt", pem.expose_secret()))
            .into_iter()
            .collect(),
    )
}

fn problem(text: impl AsRef<str>) -> Error {
    Error::new(
        ErrorKind::InvalidConfig,
        format!("the Secret's clouds.yaml {}", text.as_ref()),
    )
}

fn required<T>(value: Option<T>, key: &str) -> Result<T> {
    value.ok_or_else(|| problem(format!("has no auth.{key}")))
}

fn web_url(text: &str, key: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        problem(format!(
            "has a value for {key} that is not an http or https URL"
        ))
    })
}

impl Cloud {
    pub fn read(config: Config, credentials: &Credentials) -> Result<Self> {
        let text = credentials.required("clouds.yaml")?;
        // The parser's own message quotes the file.
        let File { mut clouds } =
            serde_saphyr::from_str(text.expose_secret()).map_err(|error| {
                let place = error
                    .location()
                    .map(|at| format!(" (line {})", at.line()))
                    .unwrap_or_default();
                problem(format!("is not YAML with entries under `clouds`{place}"))
            })?;
        let names = clouds.keys().cloned().collect::<Vec<_>>().join(", ");
        let entry = match config.text("cloudName")? {
            Some(name) => clouds.remove(&name),
            None if clouds.len() == 1 => clouds.into_values().next(),
            None => None,
        };
        let unknown = || {
            config.invalid(
                "cloudName",
                &format!("must name one of the clouds in clouds.yaml: {names}"),
            )
        };
        Self::new(entry.ok_or_else(unknown)?)
    }

    fn new(entry: Entry) -> Result<Self> {
        let mut auth_url = web_url(
            required(entry.auth.auth_url.as_deref(), "auth_url")?,
            "auth_url",
        )?;
        let root = auth_url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/v3")
            .to_owned();
        auth_url.set_path(&format!("{root}/v3"));
        let identity = match entry.auth_type.as_deref() {
            None if entry.auth.application_credential_secret.is_some() => {
                entry.auth.application(&auth_url)?
            }
            Some("v3applicationcredential") => entry.auth.application(&auth_url)?,
            None | Some("password" | "v3password") => entry.auth.password(&auth_url)?,
            Some(other) => {
                return Err(problem(format!(
                    "has auth_type {other:?}; use password or v3applicationcredential"
                )));
            }
        };
        let interface = entry
            .interface
            .or(entry.endpoint_type)
            .as_deref()
            .unwrap_or("public")
            .parse();
        let interface = interface
            .map_err(|_| problem("has an interface other than public, internal or admin"))?;
        let overrides = [
            ("compute", entry.compute_endpoint_override),
            ("image", entry.image_endpoint_override),
            ("network", entry.network_endpoint_override),
            ("block-storage", entry.block_storage_endpoint_override),
        ];
        let overrides = overrides
            .into_iter()
            .filter_map(|(service, url)| Some((service, url?)))
            .map(|(service, url)| {
                Ok((
                    service.into(),
                    web_url(&url, &format!("the {service} endpoint"))?,
                ))
            })
            .collect::<Result<_>>()?;
        let region = entry.region_name.filter(|region| !region.is_empty());
        Ok(Self {
            auth_url,
            region,
            identity,
            interface,
            overrides,
        })
    }

    /// A new login. osauth keeps a token until it is about to expire, even a revoked one; a clone of
    /// the identity starts without.
    pub async fn log_in(&self, client: Client) -> Result<Session, osauth::Error> {
        let mut session = match &self.identity {
            Identity::Password(identity) => {
                Session::new_with_client(client, identity.clone()).await?
            }
            Identity::Application(identity) => {
                Session::new_with_client(client, identity.clone()).await?
            }
        };
        session
            .endpoint_filters_mut()
            .region
            .clone_from(&self.region);
        Ok(session
            .with_endpoint_interface(self.interface)
            .with_endpoint_overrides(self.overrides.clone()))
    }
}

impl Auth {
    fn application(self, url: &Url) -> Result<Identity> {
        let secret = required(
            self.application_credential_secret,
            "application_credential_secret",
        )?;
        let secret = secret.expose_secret();
        let identity = match (
            self.application_credential_id,
            self.application_credential_name,
            self.user_id,
        ) {
            (Some(id), ..) => ApplicationCredential::new(url, id, secret),
            (None, Some(name), Some(user)) => {
                ApplicationCredential::with_user_id(url, name, secret, user)
            }
            _ => {
                return Err(problem(
                    "needs application_credential_id, or application_credential_name and user_id",
                ));
            }
        };
        identity
            .map(Identity::Application)
            .map_err(|error| problem(error.to_string()))
    }

    fn password(self, url: &Url) -> Result<Identity> {
        // osauth can give the user's domain only by name.
        let user_domain = match (
            self.user_domain_name,
            self.user_domain_id.as_ref(),
            self.domain_name.clone(),
        ) {
            (Some(name), ..) | (None, None, Some(name)) => name,
            (None, id, _)
                if id
                    .or(self.domain_id.as_ref())
                    .is_none_or(|id| id == "default") =>
            {
                "Default".into()
            }
            _ => {
                return Err(problem(
                    "gives the user's domain by id; set auth.user_domain_name",
                ));
            }
        };
        let project_domain = (self.project_domain_id.map(IdOrName::Id))
            .or(self.project_domain_name.map(IdOrName::Name))
            .or(self.domain_id.map(IdOrName::Id))
            .unwrap_or_else(|| {
                IdOrName::Name(self.domain_name.unwrap_or_else(|| user_domain.clone()))
            });
        let (project, project_domain) = match self.project_id {
            Some(id) => (IdOrName::Id(id), None),
            None => (
                IdOrName::Name(required(self.project_name, "project_id or project_name")?),
                Some(project_domain),
            ),
        };
        let (user, password) = (
            required(self.username, "username")?,
            required(self.password, "password")?,
        );
        let identity = Password::new(url, user, password.expose_secret(), user_domain);
        let identity = identity.map_err(|error| problem(error.to_string()))?;
        Ok(Identity::Password(
            identity.with_project_scope(project, project_domain),
        ))
    }
}
