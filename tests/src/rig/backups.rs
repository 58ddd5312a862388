//! What backups need around them: a real S3 server, a real etcd behind TLS, and age.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    LIMIT, Management,
    install::{kubernetes_program, tool},
    pki::Authority,
    site::flag,
};
use crate::{cache, process::free_port};

pub const BUCKET: &str = "etcd";
pub const S3_LOGIN: [&str; 2] = ["refit-access-key", "refit-secret-key"];

/// SeaweedFS, with one bucket.
pub struct S3 {
    pub port: u16,
    filer: String,
}

/// A key pair from age's own tool.
pub struct AgeKey {
    pub file: PathBuf,
    pub recipient: String,
}

/// An etcd that wants a client's certificate, as a cluster's does.
pub struct SecureEtcd {
    pub url: String,
    /// Where the test reaches it without one.
    pub plain_url: String,
    authority: Authority,
}

pub fn http() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

impl Management {
    /// With `is_full`, it has no room for the content of any file.
    pub async fn start_s3(&self, is_full: bool) -> Result<S3> {
        let port = free_port()?;
        let name = format!("s3-{port}");
        let folder = self.folder().join(&name);
        fs::create_dir(&folder)?;
        let [access, secret] = S3_LOGIN;
        let credentials = json!([{"accessKey": access, "secretKey": secret}]);
        let identity = json!({"name": "refit", "credentials": credentials, "actions": ["Read", "Write", "List"]});
        let config = folder.join("s3.json");
        fs::write(&config, json!({"identities": [identity]}).to_string())?;

        let mut weed = tool("weed")?;
        weed.current_dir(&folder).args([
            "-logtostderr",
            "server",
            "-s3",
            "-dir=.",
            "-s3.config=s3.json",
        ]);
        weed.args([
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]);
        weed.args([
            "-filer.localSocket=filer.sock",
            "-s3.localSocket=s3.sock",
            "-master.raftHashicorp",
        ]);
        weed.args([
            "-master.electionTimeout=1s",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=30",
        ]);
        weed.arg(format!(
            "-volume.minFreeSpace={}",
            if is_full { 100 } else { 0 }
        ));
        let filer = free_port()?;
        for (part, port) in [
            ("s3", port),
            ("filer", filer),
            ("master", free_port()?),
            ("volume", free_port()?),
        ] {
            weed.arg(format!("-{part}.port={port}"));
            weed.arg(format!("-{part}.port.grpc={}", free_port()?));
        }
        self.site.serve(&name, &mut weed)?;

        let s3 = S3 {
            port,
            filer: format!("http://127.0.0.1:{filer}/buckets/{BUCKET}"),
        };
        let client = http()?;
        let has_bucket = async || {
            let made = client.post(format!("{}/", s3.filer)).send().await;
            Ok(made.is_ok() && client.get(s3.endpoint()).send().await.is_ok())
        };
        self.wait_until("the S3 server", LIMIT, has_bucket).await?;
        Ok(s3)
    }

    pub fn age_key(&self, name: &str) -> Result<AgeKey> {
        let file = self.folder().join(name);
        cache::run(tool("age-keygen")?.arg("-o").arg(&file))?;
        let recipient = cache::run(tool("age-keygen")?.arg("-y").arg(&file))?;
        Ok(AgeKey {
            file,
            recipient: recipient.trim().into(),
        })
    }

    /// Gives the provider a store, whose Secret has S3's login and `keys`.
    pub async fn set_store(&self, provider: &str, mut store: Value, mut keys: Value) -> Result<()> {
        for (key, value) in ["accessKeyId", "secretAccessKey"].into_iter().zip(S3_LOGIN) {
            keys[key] = keys.get(key).cloned().unwrap_or(value.into());
        }
        self.apply(&secret("default", "store", keys)).await?;
        store["secretRef"] = json!({"name": "store"});
        for backups in [Value::Null, store] {
            let patch = json!({"spec": {"backups": backups}});
            self.patch("InfrastructureProvider", provider, patch)
                .await?;
        }
        Ok(())
    }

    /// It is empty, or has what `snapshot` has.
    pub async fn start_secure_etcd(&self, snapshot: Option<&Path>) -> Result<SecureEtcd> {
        let name = format!("etcd-{}", free_port()?);
        let (folder, authority) = (self.folder().join(&name), Authority::new("etcd")?);
        let (ca, _) = authority.own().write(&folder, "ca")?;
        let (certificate, key) = authority.loopback_server()?.write(&folder, "tls")?;
        let url = format!("https://127.0.0.1:{}", free_port()?);
        let plain_url = format!("http://127.0.0.1:{}", free_port()?);
        let peers = format!("http://127.0.0.1:{}", free_port()?);
        let member = [
            flag("data-dir", &folder.join("data")),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ];
        if let Some(snapshot) = snapshot {
            let mut restore = Command::new(
                kubernetes_program("etcdutl")
                    .and_then(is_there)
                    .or_else(|_| kubernetes_program("etcdctl"))?,
            );
            cache::run(
                restore
                    .args(["snapshot", "restore"])
                    .arg(snapshot)
                    .args(&member),
            )?;
        }
        let mut etcd = Command::new(kubernetes_program("etcd")?);
        etcd.args(member).args([
            flag("trusted-ca-file", &ca),
            flag("cert-file", &certificate),
            flag("key-file", &key),
            format!("--listen-client-urls={url},{plain_url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peers}"),
        ]);
        etcd.args([
            "--client-cert-auth",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8589934592",
        ]);
        self.site.serve(&name, &mut etcd)?;
        let etcd = SecureEtcd {
            url,
            plain_url,
            authority,
        };
        let answers = async || Ok(etcd.get("any").await.is_ok());
        self.wait_until("etcd", LIMIT, answers).await?;
        Ok(etcd)
    }

    /// The least that Refit takes for a cluster `prod` with that `etcd` in its ClusterConfiguration, and one Node.
    /// Its provider is `default/dc1`.
    pub async fn describe_cluster(&self, namespace: &str, etcd: Value, node: &str) -> Result<()> {
        let object = |api_version: &str, kind: &str, spec: Value| {
            let labels = json!({"cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/control-plane": ""});
            let metadata = json!({"name": "prod", "namespace": namespace, "labels": labels});
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
        };
        let reference = |group, kind| json!({"apiGroup": format!("{group}.cluster.x-k8s.io"), "kind": kind, "name": "prod"});
        let control_plane = json!({
            "replicas": 1,
            "version": "v1.34.3",
            "machineTemplate": {"spec": {"infrastructureRef": reference("infrastructure", "OtherMachineTemplate")}},
            "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": etcd}},
        });
        let machine = json!({
            "clusterName": "prod",
            "version": "v1.34.3",
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": reference("infrastructure", "OtherMachine"),
        });
        let upgrade = json!({"clusterName": "prod", "providerRef": {"name": "dc1", "namespace": "default"}, "version": "1.34"});
        let mut provider = object(
            "cluster.shturval.tech/v1beta1",
            "InfrastructureProvider",
            json!({"type": "external", "allowedNamespaces": {}}),
        );
        provider["metadata"] = json!({"name": "dc1", "namespace": "default"});
        let cluster = json!({"controlPlaneRef": reference("controlplane", "KubeadmControlPlane")});
        for object in [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            provider,
            object("cluster.x-k8s.io/v1beta2", "Cluster", cluster),
            object(
                "controlplane.cluster.x-k8s.io/v1beta2",
                "KubeadmControlPlane",
                control_plane,
            ),
            object("cluster.x-k8s.io/v1beta2", "Machine", machine),
            object("refit.dev/v1beta1", "ClusterUpgrade", upgrade),
        ] {
            self.apply(&object).await?;
        }
        let status = json!({"nodeRef": {"name": node}});
        self.patch_status("Machine", &format!("{namespace}/prod"), status)
            .await
            .map(drop)
    }

    /// The same, for a cluster whose etcd is that external one.
    pub async fn describe_cluster_on(&self, namespace: &str, etcd: &SecureEtcd) -> Result<()> {
        let external = json!({"endpoints": [etcd.url], "caFile": "/ca", "certFile": "/crt", "keyFile": "/key"});
        self.describe_cluster(namespace, json!({"external": external}), "none")
            .await?;
        let login = etcd.authority.client("kube-apiserver", "etcd")?;
        for (name, keys) in [
            (
                "prod-etcd",
                json!({"tls.crt": etcd.authority.own().certificate}),
            ),
            (
                "prod-apiserver-etcd-client",
                json!({"tls.crt": login.certificate, "tls.key": login.key}),
            ),
        ] {
            self.apply(&secret(namespace, name, keys)).await?;
        }
        Ok(())
    }
}

/// etcd 3.4 has no etcdutl, and 3.6 restores with nothing else.
fn is_there(program: PathBuf) -> Result<PathBuf> {
    Ok(program.canonicalize()?)
}

pub fn secret(namespace: &str, name: &str, keys: Value) -> Value {
    let entries = keys.as_object().into_iter().flatten();
    let encode = |(key, text): (&String, &Value)| {
        (
            key.clone(),
            json!(BASE64_STANDARD.encode(text.as_str().unwrap_or_default())),
        )
    };
    let data: serde_json::Map<_, _> = entries.map(encode).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

impl S3 {
    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A provider's `backups`.
    pub fn store(&self, key: &AgeKey) -> Value {
        json!({"url": format!("s3://{BUCKET}/dc1"), "endpoint": self.endpoint(), "recipients": [key.recipient]})
    }

    /// The names in a folder of the bucket, as the server keeps them. Unfinished uploads are in `.uploads`.
    pub async fn files(&self, folder: &str) -> Result<Vec<String>> {
        let request = http()?.get(format!("{}/{folder}/", self.filer));
        let reply = request.header("accept", "application/json").send().await?;
        if reply.status() == 404 {
            return Ok(Vec::new());
        }
        let listing: Value = reply.json().await?;
        let paths = super::items(&listing, "/Entries")
            .iter()
            .map(|it| super::text(it, "/FullPath"));
        Ok(paths
            .filter_map(|path| Some(path.rsplit('/').next()?.into()))
            .collect())
    }

    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        let reply = http()?.get(format!("{}/{path}", self.filer)).send().await?;
        Ok(reply.error_for_status()?.bytes().await?.into())
    }
}

impl SecureEtcd {
    async fn call(&self, method: &str, request: Value) -> Result<Value> {
        let request = http()?
            .post(format!("{}/v3/kv/{method}", self.plain_url))
            .json(&request);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    pub async fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let entry =
            json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)});
        self.call("put", entry).await.map(drop)
    }

    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let found = self
            .call("range", json!({"key": BASE64_STANDARD.encode(key)}))
            .await?;
        let value = found["kvs"][0]["value"]
            .as_str()
            .map(|it| BASE64_STANDARD.decode(it));
        value.transpose().context("etcd's answer")
    }

    /// Adds that many values of 1 MiB.
    pub async fn fill(&self, mebibytes: usize) -> Result<()> {
        let mut value = vec![0; 1 << 20];
        for index in 0..mebibytes {
            fastrand::fill(&mut value);
            self.put(&format!("/filler/{index}"), &value).await?;
        }
        Ok(())
    }
}
