//! TLS that trusts exactly one certificate, named by its digest.

use std::sync::Arc;

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

/// `None` if `thumbprint` is not a SHA-1 or SHA-256 digest, with or without colons.
pub fn tls(thumbprint: &str) -> Option<ClientConfig> {
    let expected = thumbprint.trim().replace(':', "").to_ascii_uppercase();
    let algorithm = match expected.len() {
        40 => &SHA1_FOR_LEGACY_USE_ONLY,
        64 => &SHA256,
        _ => return None,
    };
    if !expected.chars().all(|c| c.is_ascii_hexdigit()) {
        return None;
    }
    let provider = crypto::aws_lc_rs::default_provider();
    let signatures = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .ok()?;
    let pinned = Pinned {
        expected,
        algorithm,
        signatures,
    };
    Some(
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(pinned))
            .with_no_client_auth(),
    )
}

#[derive(Debug)]
struct Pinned {
    expected: String,
    algorithm: &'static Algorithm,
    signatures: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pairs: Vec<_> = digest(self.algorithm, certificate)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        if pairs.concat() == self.expected {
            return Ok(ServerCertVerified::assertion());
        }
        Err(Error::General(format!(
            "the certificate's thumbprint is {}, not config.thumbprint",
            pairs.join(":")
        )))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.signatures)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.signatures)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signatures.supported_schemes()
    }
}
