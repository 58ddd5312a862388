//! The way to a cluster's etcd, as Cluster API takes it, and the snapshot that comes of it.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair};
use refit_planner::digest::short_digest;
use reqwest::Url;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::grpc::{Channel, Replies};
use crate::{
    Error,
    runtime::{objects::Objects, workload},
};

const PORT: u16 = 2379;
const REACH_LIMIT: Duration = Duration::from_secs(15);
/// Twice the largest quota that etcd recommends.
const SIZE_LIMIT: u64 = 16 << 30;

/// Where the members are.
#[derive(Clone, Debug)]
pub enum Members {
    /// In the pods of these Nodes, which the cluster's API server forwards to.
    Stacked(Vec<String>),
    /// At these URLs.
    External(Vec<String>),
}

/// A cluster's etcd, with a login to it.
pub struct Etcd {
    route: Route,
    members: Vec<String>,
    tls: TlsConnector,
    /// A digest of its certificate authority. It tells the cluster from an earlier one of the same name.
    pub authority: String,
}

enum Route {
    Forwarded(Client),
    Direct,
}

#[derive(prost::Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
    #[prost(int64, tag = "3")]
    revision: i64,
}

#[derive(prost::Message)]
struct Status {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(uint64, tag = "4")]
    leader: u64,
    #[prost(string, repeated, tag = "8")]
    errors: Vec<String>,
    #[prost(bool, tag = "10")]
    is_learner: bool,
}

#[derive(prost::Message)]
struct Piece {
    #[prost(uint64, tag = "2")]
    remaining_bytes: u64,
    #[prost(bytes = "bytes", tag = "3")]
    blob: Bytes,
}

impl Etcd {
    pub async fn of(objects: &Objects, cluster: &str, members: Members) -> Result<Self, String> {
        let authority = Pair::read(objects, format!("{cluster}-etcd")).await?;
        let (route, members, (chain, key)) = match members {
            Members::Stacked(nodes) => {
                let client = workload::client(objects, cluster).await;
                let client = client.map_err(|error| error.to_string())?;
                (Route::Forwarded(client), nodes, authority.sign_login()?)
            }
            Members::External(urls) => {
                let login = Pair::read(objects, format!("{cluster}-apiserver-etcd-client")).await?;
                (
                    Route::Direct,
                    urls,
                    (login.certificates()?, login.private_key()?),
                )
            }
        };
        let trusted = authority.certificates()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.and_then(|it| {
            it.with_root_certificates(roots)
                .with_client_auth_cert(chain, key)
        });
        let mut config =
            config.map_err(|error| format!("the login to etcd cannot be used: {error}"))?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self {
            route,
            members,
            tls: Arc::new(config).into(),
            authority: short_digest(&trusted[0].to_vec().into())[..8].into(),
        })
    }

    /// Of the leader, or else of a member that follows one.
    pub async fn snapshot(&self) -> Result<Snapshot, String> {
        let (mut chosen, mut causes) = (None, Vec::new());
        for member in &self.members {
            let asked = timeout(REACH_LIMIT, self.ask(member)).await;
            match asked.unwrap_or_else(|_| Err("it does not answer".into())) {
                Ok((channel, status)) if status.leader == status.header.member_id => {
                    chosen = Some((channel, status));
                    break;
                }
                Ok(follower) => chosen = chosen.or(Some(follower)),
                Err(cause) => causes.push(format!("{member}: {cause}")),
            }
        }
        let (channel, status) = chosen.ok_or_else(|| match causes.is_empty() {
            true => "no member of etcd is known".into(),
            false => format!(
                "no member of etcd can give a snapshot: {}",
                causes.join("; ")
            ),
        })?;
        Ok(Snapshot {
            revision: status.header.revision,
            replies: channel.call("etcdserverpb.Maintenance/Snapshot").await?,
            _channel: channel,
            left: None,
            digest: Some(Context::new(&SHA256)),
        })
    }

    async fn ask(&self, member: &str) -> Result<(Channel, Status), String> {
        let channel = match &self.route {
            Route::Forwarded(client) => self.forward(client, member).await?,
            Route::Direct => self.dial(member).await?,
        };
        let mut replies = channel.call("etcdserverpb.Maintenance/Status").await?;
        let status: Status = replies.next().await?.ok_or("it has no status")?;
        match status.errors.first() {
            Some(error) => Err(format!("it reports {error:.200}")),
            // It may be cut off from the others, and behind them.
            None if status.leader == 0 || status.is_learner => {
                Err("it is a learner, or has no leader".into())
            }
            None => Ok((channel, status)),
        }
    }

    async fn forward(&self, client: &Client, node: &str) -> Result<Channel, String> {
        let pods = Api::<Pod>::namespaced(client.clone(), "kube-system");
        let forwarder = pods.portforward(&format!("etcd-{node}"), &[PORT]).await;
        let mut forwarder = forwarder.map_err(|error| Error::from(error).to_string())?;
        let stream = forwarder
            .take_stream(PORT)
            .ok_or("its port was not forwarded")?;
        // kubeadm puts this name in each member's certificate.
        self.secure("localhost", stream).await
    }

    async fn dial(&self, endpoint: &str) -> Result<Channel, String> {
        let url = Url::parse(endpoint)
            .ok()
            .filter(|url| url.scheme() == "https");
        let url = url.ok_or("that is no https address")?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, url.port_or_known_default().unwrap_or(PORT))).await;
        self.secure(host, stream.map_err(|error| error.to_string())?)
            .await
    }

    async fn secure(
        &self,
        name: &str,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Channel, String> {
        let name = ServerName::try_from(name.to_owned()).map_err(|error| error.to_string())?;
        let stream = self.tls.connect(name, stream).await;
        Channel::over(stream.map_err(|error| format!("TLS failed: {error}"))?).await
    }
}

/// The file that `etcdctl snapshot save` would write: the database, and then its SHA-256.
pub struct Snapshot {
    pub revision: i64,
    replies: Replies,
    _channel: Channel,
    /// The bytes of the database that have yet to come, once that is known.
    left: Option<u64>,
    /// Of the database so far. `None` once it has been compared.
    digest: Option<Context>,
}

impl Snapshot {
    /// `None` only at the end of a snapshot that is whole.
    pub async fn next(&mut self) -> Result<Option<Bytes>, String> {
        let piece = self.replies.next::<Piece>().await?;
        let Piece {
            remaining_bytes,
            blob,
        } = match (piece, self.digest.is_some()) {
            (Some(piece), true) => piece,
            (None, false) => return Ok(None),
            (None, true) => return Err("the snapshot ends before its digest".into()),
            (Some(_), false) => return Err("the snapshot goes on after its digest".into()),
        };
        if let Some(digest) = self.digest.take_if(|_| self.left == Some(0)) {
            let is_intact = digest.finish().as_ref() == blob;
            return is_intact
                .then_some(Some(blob))
                .ok_or("the snapshot does not match its digest".into());
        }
        let size = remaining_bytes.saturating_add(blob.len() as u64);
        if size > SIZE_LIMIT {
            return Err("the snapshot has more than 16 GiB".into());
        }
        if self.left.is_some_and(|left| left != size) || blob.is_empty() {
            return Err("the snapshot does not have the length that etcd has announced".into());
        }
        self.left = Some(remaining_bytes);
        self.digest
            .iter_mut()
            .for_each(|digest| digest.update(&blob));
        Ok(Some(blob))
    }
}

/// One of Cluster API's Secrets with a certificate, and perhaps its key.
struct Pair {
    name: String,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

type Login = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Pair {
    async fn read(objects: &Objects, name: String) -> Result<Self, String> {
        let secrets = Api::<Secret>::namespaced(objects.client.clone(), &objects.namespace);
        let secret = secrets
            .get(&name)
            .await
            .map_err(|error| Error::from(error).to_string())?;
        let mut keys = secret.data.unwrap_or_default();
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|key| keys.remove(key).unwrap_or_default().0);
        Ok(Self {
            name,
            certificate,
            key,
        })
    }

    /// A parser's error could quote the key.
    fn lacks(&self, key: &str) -> String {
        format!("Secret {} has no usable {key}", self.name)
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.certificate).collect();
        all.ok()
            .filter(|all| !all.is_empty())
            .ok_or_else(|| self.lacks("tls.crt"))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| self.lacks("tls.key"))
    }

    /// A client's certificate for an hour, which this authority signs.
    fn sign_login(&self) -> Result<Login, String> {
        let signer = KeyPair::try_from(&self.private_key()?).map_err(|_| self.lacks("tls.key"))?;
        let issuer = Issuer::from_ca_cert_der(&self.certificates()?[0], signer);
        let issuer = issuer.map_err(|_| self.lacks("tls.crt"))?;
        let now = std::time::SystemTime::now();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "refit");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_before = (now - Duration::from_mins(5)).into();
        params.not_after = (now + Duration::from_hours(1)).into();
        let signed =
            KeyPair::generate().and_then(|key| Ok((params.signed_by(&key, &issuer)?, key)));
        let (certificate, key) =
            signed.map_err(|error| format!("cannot sign a login to etcd: {error}"))?;
        Ok((
            vec![certificate.into()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    }
}
