//! One cluster's place in a store: PREFIX/NAMESPACE/CLUSTER, which no other namespace can name.
//!
//! A backup is NAME.db.age, and counts only once NAME.json is there too. NAME.upload has the id of an upload
//! to S3 that has not ended.

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use object_store::{
    Certificate, ClientOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    local::LocalFileSystem,
    multipart::{MultipartStore, PartId},
    path::Path,
};
use refit_crds::{
    backup::{Backup, BackupStore},
    provider::InfrastructureProvider,
};
use refit_providers::Credentials;
use reqwest::Url;
use secrecy::ExposeSecret;

use super::keys::Keys;
use crate::{Error, runtime::drivers::read_secret};

const DATA: &str = "db.age";
const DESCRIPTION: &str = "json";
const UPLOAD: &str = "upload";
const DESCRIPTION_LIMIT: u64 = 4096;
const LOGIN_KEYS: [&str; 3] = ["accessKeyId", "secretAccessKey", "sessionToken"];

pub struct Store {
    objects: Arc<dyn ObjectStore>,
    kind: Kind,
    place: Path,
    login: Credentials,
    pub keys: Keys,
    pub keep: usize,
}

enum Kind {
    S3(Arc<AmazonS3>),
    /// The cluster's own folder.
    Folder(PathBuf),
}

pub struct Upload<'a> {
    store: &'a Store,
    name: &'a str,
    parts: Parts<'a>,
}

enum Parts<'a> {
    S3 {
        s3: &'a AmazonS3,
        id: String,
        sent: Vec<PartId>,
    },
    File(Box<dyn MultipartUpload>),
}

impl Store {
    /// The provider's store, with the login that `client` can read.
    pub async fn of(
        client: &Client,
        provider: &InfrastructureProvider,
        namespace: &str,
        cluster: &str,
    ) -> Result<Self, String> {
        let settings = provider.spec.backups.as_ref();
        let settings = settings
            .ok_or_else(|| format!("provider {} has no spec.backups", provider.name_any()))?;
        let mut secret = Secret::default();
        if let Some(reference) = &settings.secret_ref {
            let secrets = Api::<Secret>::namespaced(
                client.clone(),
                &provider.namespace().unwrap_or_default(),
            );
            let read = secrets.get(&reference.name).await;
            secret = read.map_err(|error| Error::from(error).to_string())?;
        }
        Self::new(settings, read_secret(&secret), namespace, cluster)
    }

    pub fn new(
        settings: &BackupStore,
        login: Credentials,
        namespace: &str,
        cluster: &str,
    ) -> Result<Self, String> {
        let unusable = |cause: &dyn std::fmt::Display| {
            format!("the store {} cannot be used: {cause}", settings.url)
        };
        let url = Url::parse(&settings.url).map_err(|error| unusable(&error))?;
        let (objects, kind, prefix): (Arc<dyn ObjectStore>, _, _) = match url.to_file_path() {
            Ok(root) if url.scheme() == "file" => {
                let folder =
                    LocalFileSystem::new_with_prefix(&root).map_err(|error| unusable(&error))?;
                let own = root.join(namespace).join(cluster);
                (
                    Arc::new(folder.with_fsync(true)),
                    Kind::Folder(own),
                    Path::default(),
                )
            }
            _ => {
                let s3 =
                    Arc::new(connect(settings, &url, &login).map_err(|cause| unusable(&cause))?);
                let prefix = Path::from_url_path(url.path()).map_err(|error| unusable(&error))?;
                (s3.clone(), Kind::S3(s3), prefix)
            }
        };
        Ok(Self {
            objects,
            kind,
            place: prefix.join(namespace).join(cluster),
            keys: Keys::of(settings, &login),
            login,
            keep: settings.keep(),
        })
    }

    /// The URL of a store in that folder, whose path is absolute.
    pub fn url_of(folder: &std::path::Path) -> String {
        Url::from_directory_path(folder)
            .map(String::from)
            .unwrap_or_default()
    }

    fn path(&self, name: &str, ending: &str) -> Path {
        self.place.clone().join(format!("{name}.{ending}"))
    }

    /// A server may quote the request, login and all.
    fn explain(&self, error: object_store::Error) -> String {
        let mut text = error.to_string();
        let causes =
            std::iter::successors(std::error::Error::source(&error), |&cause| cause.source());
        if let Some(root) = causes
            .last()
            .map(ToString::to_string)
            .filter(|it| !text.contains(it))
        {
            text = format!("{root}: {text}");
        }
        for secret in LOGIN_KEYS.iter().filter_map(|key| self.login.get(key)) {
            text = text.replace(secret.expose_secret(), "(omitted)");
        }
        let words: Vec<_> = text.split_whitespace().collect();
        format!("the store says: {:.700}", words.join(" "))
    }

    async fn files(&self) -> Result<Vec<ObjectMeta>, String> {
        let listed = self.objects.list_with_delimiter(Some(&self.place)).await;
        Ok(listed.map_err(|error| self.explain(error))?.objects)
    }

    async fn small_file(&self, path: &Path) -> Result<Bytes, String> {
        let read = async { self.objects.get(path).await?.bytes().await };
        read.await.map_err(|error| self.explain(error))
    }

    /// Oldest first.
    pub async fn list(&self) -> Result<Vec<Backup>, String> {
        let (files, mut backups) = (self.files().await?, Vec::new());
        for file in files.iter().filter(|file| file.size <= DESCRIPTION_LIMIT) {
            let Some(name) = stem(file, DESCRIPTION) else {
                continue;
            };
            let described =
                serde_json::from_slice::<Backup>(&self.small_file(&file.location).await?);
            let has_data = |backup: &Backup| {
                let is_whole =
                    |it: &ObjectMeta| stem(it, DATA) == Some(name) && it.size > backup.bytes;
                backup.name == name && files.iter().any(is_whole)
            };
            backups.extend(described.ok().filter(has_data));
        }
        backups.sort_by_key(|backup| (backup.taken.0, backup.stored.0, backup.revision));
        Ok(backups)
    }

    pub(super) async fn read(
        &self,
        name: &str,
    ) -> Result<BoxStream<'static, std::io::Result<Bytes>>, String> {
        let found = self.objects.get(&self.path(name, DATA)).await;
        let stream = found.map_err(|error| self.explain(error))?.into_stream();
        Ok(stream
            .map_err(|_| std::io::Error::other("the store broke off the download"))
            .boxed())
    }

    pub(super) async fn begin<'a>(&'a self, name: &'a str) -> Result<Upload<'a>, String> {
        let begin = async {
            let path = self.path(name, DATA);
            let Kind::S3(s3) = &self.kind else {
                return Ok(Parts::File(self.objects.put_multipart(&path).await?));
            };
            let id = s3.create_multipart(&path).await?;
            s3.put(&self.path(name, UPLOAD), id.clone().into()).await?;
            Ok(Parts::S3 {
                s3,
                id,
                sent: Vec::new(),
            })
        };
        let parts = begin.await.map_err(|error| self.explain(error))?;
        Ok(Upload {
            store: self,
            name,
            parts,
        })
    }

    /// From now on the backup counts.
    pub(super) async fn describe(&self, backup: &Backup) -> Result<(), String> {
        let (path, text) = (
            self.path(&backup.name, DESCRIPTION),
            serde_json::json!(backup).to_string(),
        );
        let stored = self.objects.put(&path, text.into()).await;
        stored.map(drop).map_err(|error| self.explain(error))
    }

    /// Its description goes first, so that what is left half way does not count, and is swept up.
    pub(super) async fn remove(&self, name: &str) -> Result<(), String> {
        for ending in [DESCRIPTION, DATA] {
            let deleted = self.objects.delete(&self.path(name, ending)).await;
            deleted.map_err(|error| self.explain(error))?;
        }
        Ok(())
    }

    /// Removes what failed or killed uploads have left, among the names that `is_own` picks.
    pub(super) async fn sweep(&self, is_own: impl Fn(&str) -> bool) -> Result<(), String> {
        let files = self.files().await?;
        for file in &files {
            let upload = stem(file, UPLOAD).filter(|name| is_own(name));
            if let (Some(name), Kind::S3(s3)) = (upload, &self.kind) {
                let id =
                    String::from_utf8_lossy(&self.small_file(&file.location).await?).into_owned();
                match s3.abort_multipart(&self.path(name, DATA), &id).await {
                    Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(self.explain(error)),
                }
            }
            let is_described = |name| files.iter().any(|it| stem(it, DESCRIPTION) == Some(name));
            let orphan = stem(file, DATA).filter(|name| is_own(name) && !is_described(name));
            if upload.or(orphan).is_some() {
                let deleted = self.objects.delete(&file.location).await;
                deleted.map_err(|error| self.explain(error))?;
            }
        }
        if let Kind::Folder(folder) = &self.kind {
            remove_staged(folder, is_own)
                .await
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

fn stem<'a>(file: &'a ObjectMeta, ending: &str) -> Option<&'a str> {
    file.location
        .filename()?
        .strip_suffix(ending)?
        .strip_suffix('.')
}

/// A file that is still being written ends in `#` and a number, and is not listed.
async fn remove_staged(
    folder: &std::path::Path,
    is_own: impl Fn(&str) -> bool,
) -> std::io::Result<()> {
    if !tokio::fs::try_exists(folder).await? {
        return Ok(());
    }
    let mut entries = tokio::fs::read_dir(folder).await?;
    while let Some(entry) = entries.next_entry().await? {
        let file = entry.file_name().to_string_lossy().into_owned();
        if file
            .split_once('.')
            .is_some_and(|(name, ending)| is_own(name) && ending.contains('#'))
        {
            tokio::fs::remove_file(entry.path()).await?;
        }
    }
    Ok(())
}

fn connect(settings: &BackupStore, url: &Url, login: &Credentials) -> Result<AmazonS3, String> {
    let value = |key| {
        login
            .get(key)
            .map(|it| it.expose_secret().trim())
            .filter(|it| !it.is_empty())
    };
    // Without them the client would ask the node's metadata service, and act as whatever the manager runs on.
    let needed = |key| value(key).ok_or_else(|| format!("its Secret has no {key}"));
    let mut options = ClientOptions::new()
        .with_allow_http(
            settings
                .endpoint
                .as_ref()
                .is_some_and(|it| it.starts_with("http://")),
        )
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(120));
    if let Some(bundle) = value("ca.crt") {
        let trusted = Certificate::from_pem_bundle(bundle.as_bytes())
            .ok()
            .filter(|all| !all.is_empty());
        let trusted = trusted.ok_or("its Secret's ca.crt holds no certificate")?;
        options = trusted
            .into_iter()
            .fold(options, ClientOptions::with_root_certificate);
    }
    let retries = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(30),
        ..RetryConfig::default()
    };
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(url.host_str().ok_or("it names no bucket")?)
        .with_region(settings.region.as_deref().unwrap_or("us-east-1"))
        .with_access_key_id(needed("accessKeyId")?)
        .with_secret_access_key(needed("secretAccessKey")?)
        .with_client_options(options)
        .with_disable_bulk_delete(true)
        .with_retry(retries);
    if let Some(token) = value("sessionToken") {
        builder = builder.with_token(token);
    }
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
    }
    builder.build().map_err(|error| error.to_string())
}

impl Upload<'_> {
    pub async fn send(&mut self, part: Bytes) -> Result<(), String> {
        let path = self.store.path(self.name, DATA);
        let outcome = match &mut self.parts {
            Parts::File(file) => file.put_part(part.into()).await,
            Parts::S3 { s3, id, sent } => {
                let stored = s3.put_part(&path, id, sent.len(), part.into()).await;
                stored.map(|part| sent.push(part))
            }
        };
        outcome.map_err(|error| self.store.explain(error))
    }

    pub async fn complete(self) -> Result<(), String> {
        let path = self.store.path(self.name, DATA);
        let outcome = match self.parts {
            Parts::File(mut file) => file.complete().await,
            Parts::S3 { s3, id, sent } => s3.complete_multipart(&path, &id, sent).await,
        };
        outcome.map(drop).map_err(|error| self.store.explain(error))
    }
}
