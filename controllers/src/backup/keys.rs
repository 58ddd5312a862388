//! The age keys that a snapshot is encrypted to, and opened with.

use std::io::{Read, Write};

use age::{Decryptor, Encryptor, IdentityFile, NoCallbacks, Recipient, stream::StreamWriter};
use refit_crds::backup::BackupStore;
use refit_providers::Credentials;
use secrecy::{ExposeSecret, SecretString};

pub struct Keys {
    recipients: Vec<String>,
    /// A file of private keys, as age-keygen writes it.
    identity: Option<SecretString>,
}

impl Keys {
    pub fn of(settings: &BackupStore, login: &Credentials) -> Self {
        Self {
            recipients: settings.recipients.clone(),
            identity: login.get("identity").cloned(),
        }
    }

    pub fn with_identity(self, identity: SecretString) -> Self {
        Self {
            identity: Some(identity),
            ..self
        }
    }

    fn identities(&self) -> Result<Option<IdentityFile<NoCallbacks>>, String> {
        let read = |text: &SecretString| {
            let text = text.expose_secret().trim_start_matches('\u{feff}');
            // age takes no space around a key, and a key that was pasted often has some.
            let lines = Vec::from_iter(text.split(['\n', '\r']).map(str::trim));
            let tidied = SecretString::from(lines.join("\n"));
            IdentityFile::from_buffer(tidied.expose_secret().as_bytes())
        };
        let file = self.identity.as_ref().map(read).transpose();
        file.map_err(|_| "the identity is not a file that age-keygen writes".into())
    }

    /// Whether a snapshot could be encrypted.
    pub fn check(&self) -> Result<(), String> {
        self.seal(std::io::sink()).map(drop)
    }

    pub(super) fn seal<W: Write>(&self, output: W) -> Result<StreamWriter<W>, String> {
        let own = self
            .identities()?
            .map(|file| file.to_recipients())
            .transpose();
        let mut all = own.map_err(|error| error.to_string())?.unwrap_or_default();
        for text in &self.recipients {
            let unusable =
                |cause| format!("recipient {text:.20}... is no public key of age: {cause}");
            all.push(recipient(text).map_err(unusable)?);
        }
        if all.is_empty() {
            return Err("there is no key to encrypt to: run age-keygen, and put its public key in spec.backups.recipients".into());
        }
        let encryptor = Encryptor::with_recipients(all.iter().map(|it| &**it as &dyn Recipient));
        let encryptor = encryptor.map_err(|error| error.to_string())?;
        encryptor
            .wrap_output(output)
            .map_err(|error| error.to_string())
    }

    pub(super) fn open(&self, input: impl Read) -> Result<impl Read, String> {
        let file = self
            .identities()?
            .ok_or("the store's Secret has no identity: give one with --identity")?;
        let identities = file.into_identities().map_err(|error| error.to_string())?;
        if identities.is_empty() {
            return Err("the identity holds no private key".into());
        }
        let identities = identities.iter().map(|it| &**it as &dyn age::Identity);
        let opened = Decryptor::new(input).and_then(|it| it.decrypt(identities));
        opened.map_err(|error| format!("it cannot be decrypted: {error}"))
    }
}

#[expect(
    deprecated,
    reason = "age-keygen makes X25519 keys unless it is given -pq"
)]
fn recipient(text: &str) -> Result<Box<dyn Recipient + Send>, String> {
    Ok(match text.starts_with("age1pq1") {
        true => Box::new(
            text.parse::<age::pq::Recipient>()
                .map_err(|it| it.to_string())?,
        ),
        false => Box::new(
            text.parse::<age::x25519::Recipient>()
                .map_err(|it| it.to_string())?,
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(identity: &str) -> Keys {
        Keys {
            recipients: Vec::new(),
            identity: Some(identity.into()),
        }
    }

    #[test]
    #[expect(deprecated, reason = "age-keygen makes such keys")]
    fn an_identity_opens_a_backup_however_an_editor_has_saved_it() {
        let key = age::x25519::Identity::generate().to_string();
        let key = key.expose_secret();
        let mut sealing = keys(key).seal(Vec::new()).unwrap();
        sealing.write_all(b"snapshot").unwrap();
        let sealed = sealing.finish().unwrap();
        let open = |identity: &str| {
            let keys = keys(identity);
            keys.open(&sealed[..])
                .map(|it| std::io::read_to_string(it).unwrap())
        };
        for saved in [
            format!("\u{feff}# mine\r\n{key}\r\n"),
            format!("# mine\r{key}\r"),
            format!(" \n\t{key} \n"),
        ] {
            assert_eq!(open(&saved).unwrap(), "snapshot");
        }
        assert_eq!(
            open("# mine\n").unwrap_err(),
            "the identity holds no private key"
        );
    }
}
