//! Certificate authorities that the host trusts.

use std::net::IpAddr;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::Certificate;
use x509_parser::pem::Pem;

use crate::{
    change::{Effect, Impact, Script},
    guard::Service,
    host::{Attributes, Host},
    lines,
    problem::{At, Result, check, failed, missing},
    survey::{Family, Survey, download, family, pinned_path},
};

/// Where local authorities go, on the Debian family and on the RHEL family.
pub const FOLDERS: [&str; 2] = [
    "/usr/local/share/ca-certificates",
    "/etc/pki/ca-trust/source/anchors",
];

pub fn stem(name: &str) -> &str {
    name.strip_suffix(".crt").unwrap_or(name)
}

pub async fn survey(survey: &mut Survey<'_>, certificate: &Certificate) -> Result {
    let (folder, rebuild) = match survey.family().await? {
        // Without --fresh it would leave the links to a removed certificate.
        Family::Debian if !certificate.exist => (FOLDERS[0], "update-ca-certificates --fresh"),
        Family::Debian => (FOLDERS[0], "update-ca-certificates"),
        Family::Rhel => (FOLDERS[1], "update-ca-trust extract"),
    };
    let path = format!("{folder}/{}.crt", stem(&certificate.name));
    // containerd reads the store once, at its first pull.
    let impact = Impact::of([
        Effect::Run(Script::new("rebuild the trust store", rebuild)),
        Effect::Restart(Service::Containerd),
    ]);
    let stated = certificate.fingerprint.as_ref();
    let stated = stated.map(|hex| hex.replace(':', "").to_lowercase());
    // The host keeps what it has fetched, and a new fingerprint asks anew.
    let copy_key = certificate.url.as_ref().map(|url| match &stated {
        Some(stated) => format!("{url}#{stated}"),
        None => url.clone(),
    });
    let host = survey.host;
    let text = match (&certificate.content, &certificate.url, &stated) {
        _ if !certificate.exist => {
            survey.remove(&path, &impact).await?;
            if let Some(key) = &copy_key {
                survey.remove(&pinned_path(key), &Impact::default()).await?;
            }
            return survey.prune(folder).await;
        }
        (Some(content), _, None) => certificates_in(content.as_bytes(), "the content")?.concat(),
        (Some(content), _, Some(stated)) => matching(content, stated, "the content")?,
        (None, Some(url), None) => survey.pinned(url, fetch_verified(host, url)).await?,
        (None, Some(url), Some(stated)) => {
            let fetch = async { matching(&fetch_unverified(host, url).await?, stated, url) };
            survey
                .pinned(copy_key.as_ref().unwrap_or(url), fetch)
                .await?
        }
        (None, None, _) => return failed("it has neither content nor a url"),
    };
    survey
        .write(&path, text.as_bytes(), Attributes::FILE, &impact)
        .await
        .map(drop)
}

/// Each certificate in `text`, as PEM. Anything else there, such as a private key, is left out.
pub fn certificates_in(text: &[u8], subject: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for block in Pem::iter_from_buffer(text) {
        match block {
            Ok(block) if block.label != "CERTIFICATE" => {}
            Ok(block) if block.parse_x509().is_ok() => found.push(encode(&block)),
            _ => {
                return failed(format!(
                    "{subject} holds something that is not an X.509 certificate"
                ));
            }
        }
    }
    if found.is_empty() {
        failed(format!("{subject} holds no PEM certificate"))
    } else {
        Ok(found)
    }
}

/// The one certificate in `text` that has this fingerprint.
fn matching(text: &str, fingerprint: &str, subject: &str) -> Result<String> {
    let has_it = |pem: &String| {
        let der = blocks(pem.as_bytes()).flat_map(|block| block.contents);
        let hash = digest(&SHA256, &Vec::from_iter(der));
        let hex = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
        String::from_iter(hex) == fingerprint
    };
    match certificates_in(text.as_bytes(), subject)?
        .into_iter()
        .find(has_it)
    {
        Some(pem) => Ok(pem),
        None => failed(format!(
            "{subject} gives no certificate with the stated fingerprint"
        )),
    }
}

fn blocks(text: &[u8]) -> impl Iterator<Item = Pem> {
    Pem::iter_from_buffer(text).map_while(Result::ok)
}

enum Source {
    /// The URL of a PEM file.
    File(String),
    /// `host:port` of a server, which shows its chain.
    Server(String),
}

fn source(url: &str) -> Source {
    let address = url.trim_start_matches("https://");
    let (server, path) = address.split_once('/').unwrap_or((address, ""));
    let port = server
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'));
    match port {
        _ if !path.is_empty() => Source::File(format!("https://{address}")),
        Some(_) => Source::Server(server.into()),
        None => Source::Server(format!("{server}:443")),
    }
}

/// Whatever answers at `url`. Only a fingerprint can tell whether it is right.
async fn fetch_unverified(host: &dyn Host, url: &str) -> Result<String> {
    let command = match &source(url) {
        Source::File(url) => format!(
            "curl --insecure --fail --silent --show-error --location --globoff \
             --max-time 60 --max-filesize 1048576 --proto =https --url {url}"
        ),
        Source::Server(server) => format!("openssl s_client -showcerts -connect {server}"),
    };
    let words: Vec<_> = command.split(' ').collect();
    let output = host.query(&words).await.at(url)?;
    // openssl also fails when a server closes the connection rudely, after it has shown its chain.
    match output.stdout.contains("-----BEGIN CERTIFICATE-----") {
        true => Ok(output.stdout),
        false => check(output, &format!("fetch {url}")),
    }
}

/// From a server that the host trusts: the file at the path or, without one, the authority that vouches for it.
async fn fetch_verified(host: &dyn Host, url: &str) -> Result<String> {
    let server = match source(url) {
        Source::File(url) => {
            let text = download(host, &url).await?;
            return Ok(certificates_in(text.as_bytes(), &url)?.concat());
        }
        Source::Server(server) => server,
    };
    let name = server
        .rsplit_once(':')
        .unwrap_or_default()
        .0
        .trim_matches(['[', ']']);
    let name_check = match name.parse::<IpAddr>() {
        Ok(_) => "-verify_ip",
        Err(_) => "-verify_hostname",
    };
    let command = [
        "openssl",
        "s_client",
        "-showcerts",
        "-verify_return_error",
        name_check,
        name,
        "-connect",
        &server,
    ];
    // It prints the chain even when that does not verify, so only its exit status counts.
    let chain = check(
        host.query(&command).await.at(url)?,
        &format!("verify {server}"),
    );
    let remedy = "give the certificate's fingerprint, or its content";
    // An earlier entry may bring the authority.
    let chain = chain.or_else(|problem| missing(format!("{problem}; {remedy}")))?;
    match anchor(host, &chain).await? {
        Some(pem) => Ok(pem),
        None => failed(format!(
            "the trust store has no authority of {server}; {remedy}"
        )),
    }
}

/// Taken from the host's own store: a server may pad its chain, and may show each node another.
async fn anchor(host: &dyn Host, chain: &str) -> Result<Option<String>> {
    let path = match family(host).await? {
        Family::Debian => "/etc/ssl/certs/ca-certificates.crt",
        Family::Rhel => "/etc/pki/tls/certs/ca-bundle.crt",
    };
    let store = host.read(path).await.at(path)?.unwrap_or_default();
    let shown: Vec<_> = blocks(chain.as_bytes()).collect();
    let is_shown = |trusted: &Pem| shown.iter().any(|it| it.contents == trusted.contents);
    let issued = |trusted: &Pem, it: &Pem| match (trusted.parse_x509(), it.parse_x509()) {
        (Ok(trusted), Ok(it)) => trusted.subject().as_raw() == it.issuer().as_raw(),
        _ => false,
    };
    let issuer = || blocks(&store).find(|trusted| shown.iter().any(|it| issued(trusted, it)));
    Ok(blocks(&store)
        .find(is_shown)
        .or_else(issuer)
        .as_ref()
        .map(encode))
}

fn encode(block: &Pem) -> String {
    let body = lines(block.contents.chunks(48).map(|line| STANDARD.encode(line)));
    format!("-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n")
}
