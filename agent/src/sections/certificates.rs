//! Certificate authorities that the host trusts.

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::Certificate;
use x509_parser::pem::Pem;

use crate::{
    change::{Effect, Impact, Script},
    guard::Service,
    host::{Attributes, Host},
    lines,
    problem::{At, Result, check, failed},
    survey::{Family, Survey, download},
};

pub async fn survey(survey: &mut Survey<'_>, certificate: &Certificate) -> Result {
    let (folder, rebuild) = match survey.family().await? {
        // Without --fresh it would leave the links to a removed certificate.
        Family::Debian if !certificate.exist => (
            "/usr/local/share/ca-certificates",
            "update-ca-certificates --fresh",
        ),
        Family::Debian => ("/usr/local/share/ca-certificates", "update-ca-certificates"),
        Family::Rhel => (
            "/etc/pki/ca-trust/source/anchors",
            "update-ca-trust extract",
        ),
    };
    let path = format!(
        "{folder}/{}.crt",
        certificate
            .name
            .strip_suffix(".crt")
            .unwrap_or(&certificate.name)
    );
    // containerd reads the store once, at its first pull.
    let impact = Impact::of([
        Effect::Run(Script::new("rebuild the trust store", rebuild)),
        Effect::Restart(Service::Containerd),
    ]);
    let text = match (&certificate.content, &certificate.url) {
        _ if !certificate.exist => return survey.remove(&path, &impact).await,
        (Some(content), _) => certificates_in(content.as_bytes(), "the content")?.concat(),
        (None, Some(url)) => survey.pinned(url, fetch(survey.host, url)).await?,
        (None, None) => return failed("it has neither content nor a url"),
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
            Ok(block) if block.parse_x509().is_ok() => {
                let body = lines(block.contents.chunks(48).map(|line| STANDARD.encode(line)));
                found.push(format!(
                    "-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n"
                ));
            }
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

/// With a path, the file there. Without one, the top of the chain that the server presents.
async fn fetch(host: &dyn Host, url: &str) -> Result<String> {
    let address = url.trim_start_matches("https://");
    let (server, path) = address.split_once('/').unwrap_or((address, ""));
    if !path.is_empty() {
        return Ok(certificates_in(
            download(host, &format!("https://{address}"))
                .await?
                .as_bytes(),
            url,
        )?
        .concat());
    }
    let has_port = server
        .rsplit_once(':')
        .is_some_and(|(_, port)| !port.ends_with(']'));
    let server = if has_port {
        server.into()
    } else {
        format!("{server}:443")
    };
    let output = host
        .query(&["openssl", "s_client", "-showcerts", "-connect", &server])
        .await
        .at(url)?;
    // It also fails when a server closes the connection rudely, after it has shown its chain.
    let shown = match output.stdout.contains("-----BEGIN CERTIFICATE-----") {
        true => output.stdout,
        false => check(output, &format!("connect to {server}"))?,
    };
    Ok(certificates_in(shown.as_bytes(), url)?
        .pop()
        .unwrap_or_default())
}
