//! Carries secret values to one node.
//!
//! RBAC cannot tell one DaemonSet pod from another, and admission never sees reads, so every agent can
//! read every NodeConfig. Admission does confine writes, so the public key in a node's status is that
//! node's own. Values are encrypted for it: one-time X25519, HKDF-SHA256, AES-256-GCM.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement::{PrivateKey, UnparsedPublicKey, X25519, agree},
    error::Unspecified,
    hkdf::{HKDF_SHA256, Salt},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Config, NodeConfigSpec, Sealed};
use serde_json::json;

use super::secrets::Hidden;

/// A private key. The agent makes one from 32 random bytes, which it keeps on the host for root alone.
pub struct NodeKey {
    private: PrivateKey,
    public: String,
}

/// Why a NodeConfig's secret values cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unopened {
    /// Not a failure: the controller seals them again once it sees this key in the status.
    ForAnotherKey,
    Damaged(String),
}

impl NodeKey {
    pub fn new(seed: &[u8; 32]) -> Self {
        let private =
            PrivateKey::from_private_key(&X25519, seed).expect("any 32 bytes are an X25519 key");
        let public = STANDARD.encode(
            private
                .compute_public_key()
                .expect("a private key has a public one"),
        );
        Self { private, public }
    }

    /// For `status.publicKey`.
    pub fn public(&self) -> &str {
        &self.public
    }

    /// The configuration to apply, with its secret values.
    pub fn open(&self, spec: &NodeConfigSpec) -> Result<Config, Unopened> {
        let hidden = match &spec.sealed {
            None => Hidden::default(),
            Some(sealed) if sealed.recipient != self.public => return Err(Unopened::ForAnotherKey),
            Some(sealed) => self
                .decrypt(sealed, &spec.revision)
                .ok_or_else(|| Unopened::Damaged("the secret values cannot be decrypted".into()))?,
        };
        hidden.reveal(&spec.config).map_err(Unopened::Damaged)
    }

    fn decrypt(&self, sealed: &Sealed, revision: &str) -> Option<Hidden> {
        let key = self.shared_key(&sealed.sender, &sealed.sender, &sealed.recipient)?;
        let mut data = STANDARD.decode(&sealed.data).ok()?;
        serde_json::from_slice(
            key.open_in_place(nonce(), Aad::from(revision), &mut data)
                .ok()?,
        )
        .ok()
    }

    fn shared_key(&self, peer: &str, sender: &str, recipient: &str) -> Option<LessSafeKey> {
        let peer = UnparsedPublicKey::new(&X25519, STANDARD.decode(peer).ok()?);
        let derive = |secret: &[u8]| {
            let context = [sender.as_bytes(), recipient.as_bytes()];
            let material = Salt::new(HKDF_SHA256, b"refit.dev/sealed/v1").extract(secret);
            Ok(LessSafeKey::new(UnboundKey::from(
                material.expand(&context, &AES_256_GCM)?,
            )))
        };
        agree(&self.private, peer, Unspecified, derive).ok()
    }
}

/// Encrypts the secret values of a revision. None if `recipient` is not a public key.
pub fn seal(hidden: &Hidden, revision: &str, recipient: &str) -> Option<Sealed> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).ok()?;
    let sender = NodeKey::new(&seed);
    let mut data = json!(hidden).to_string().into_bytes();
    let key = sender.shared_key(recipient, &sender.public, recipient)?;
    key.seal_in_place_append_tag(nonce(), Aad::from(revision), &mut data)
        .ok()?;
    Some(Sealed {
        recipient: recipient.into(),
        sender: sender.public,
        data: STANDARD.encode(data),
    })
}

/// Each key encrypts one message.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}
