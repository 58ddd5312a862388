//! The last line of defence for secrets: platforms and plugins quote requests in their errors.

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Ability, Capacity, Content, Credentials, Deletion, Driver, Error, NewImage, Owner, Result,
    Scope, Template, Vm, VmRequest,
};

/// In bytes. Nova names the cause only after it has quoted the whole request.
const MESSAGE_LIMIT: usize = 1000;
/// Longer than any id, and shorter than any key or encoded payload.
const BLOB_LENGTH: usize = 64;
/// Longer than any version or path that a platform has reason to report.
const LABEL_LIMIT: usize = 512;
const HIDDEN: &str = "[hidden]";

/// Cleans every text of a driver that can reach a condition, an event or a log.
pub struct Redacting {
    driver: Box<dyn Driver>,
    secrets: Vec<String>,
}

impl Redacting {
    pub fn new(driver: Box<dyn Driver>, credentials: &Credentials) -> Self {
        let private = credentials
            .exposed()
            .filter(|(key, _)| !matches!(*key, "username" | "ca.crt"));
        let secrets = private.flat_map(|(_, value)| {
            // A file such as clouds.yaml holds its secrets as values.
            let settings = value.lines().filter_map(|line| line.split_once(':'));
            let inner = settings.filter(|(key, _)| {
                ["password", "secret", "token"]
                    .iter()
                    .any(|word| key.contains(word))
            });
            inner
                .map(|(_, secret)| secret.trim_matches([' ', '"', '\'', ',']))
                .chain([value])
        });
        Self {
            driver,
            secrets: secrets
                .filter(|secret| secret.len() >= 4)
                .map(str::to_owned)
                .collect(),
        }
    }

    fn text(&self, text: &str, bootstrap: &str) -> String {
        // Cut first to bound the work, but far enough out that a secret split here is cut again below.
        let mut text = text[..text.floor_char_boundary(64 * MESSAGE_LIMIT)].to_owned();
        let lines = bootstrap
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= 12);
        for secret in self.secrets.iter().map(String::as_str).chain(lines) {
            text = text.replace(secret, HIDDEN);
        }
        let encodes = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=');
        let runs = text.split_inclusive(|c| !encodes(c)).flat_map(|run| {
            let (body, end) = run.split_at(run.trim_end_matches(|c| !encodes(c)).len());
            [
                if body.len() >= BLOB_LENGTH {
                    HIDDEN
                } else {
                    body
                },
                end,
            ]
        });
        runs.flat_map(str::chars)
            .map(|c| if c.is_control() { ' ' } else { c })
            .scan(0, |bytes, c| {
                *bytes += c.len_utf8();
                (*bytes <= MESSAGE_LIMIT).then_some(c)
            })
            .collect()
    }

    fn clean<T>(&self, outcome: Result<T>, bootstrap: &str) -> Result<T> {
        outcome.map_err(|error| Error::new(error.kind, self.text(&error.message, bootstrap)))
    }

    fn vm(&self, vm: Vm, bootstrap: &str) -> Vm {
        Vm {
            fault: vm.fault.as_ref().map(|fault| self.text(fault, bootstrap)),
            ..vm
        }
    }
}

#[async_trait]
impl Driver for Redacting {
    async fn templates(&self) -> Result<Vec<Template>> {
        let mut templates = self.clean(self.driver.templates().await, "")?;
        // Anyone who can upload an image writes its metadata, which messages quote.
        for text in templates
            .iter_mut()
            .flat_map(|it| [&mut it.kube_version, &mut it.revision, &mut it.marker])
            .flatten()
        {
            text.truncate(text.floor_char_boundary(LABEL_LIMIT));
        }
        // A status holds whole seconds, and must compare equal to what was written.
        for time in templates.iter_mut().flat_map(|it| &mut it.created_at) {
            time.0 = jiff::Timestamp::from_second(time.0.as_second()).unwrap_or(time.0);
        }
        Ok(templates)
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self
            .clean(self.driver.find(owner).await, "")?
            .map(|vm| self.vm(vm, "")))
    }

    async fn place(&self, request: &VmRequest) -> Result<Option<String>> {
        self.clean(self.driver.place(request).await, &request.bootstrap.data)
    }

    async fn new_placement(&self, owner: &Owner) -> Result<Option<String>> {
        self.clean(self.driver.new_placement(owner).await, "")
    }

    fn listing_limit(&self) -> Duration {
        self.driver.listing_limit()
    }

    fn warnings(&self) -> Vec<String> {
        self.driver
            .warnings()
            .iter()
            .map(|warning| self.text(warning, ""))
            .collect()
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let bootstrap = &request.bootstrap.data;
        if !request.data_disks.is_empty() {
            Ability::DataDisks.require(self).await?;
        }
        Ok(self.vm(
            self.clean(self.driver.create(request).await, bootstrap)?,
            bootstrap,
        ))
    }

    async fn prepare(&self, request: &VmRequest) -> Result<()> {
        self.clean(self.driver.prepare(request).await, "")
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        self.clean(self.driver.delete(owner).await, "")
    }

    async fn capacity(&self) -> Result<Capacity> {
        self.clean(self.driver.capacity().await, "")
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        self.clean(self.driver.abilities().await, "")
    }

    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        self.clean(self.driver.import(image, content).await, "")
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        self.clean(self.driver.capture(image).await, "")
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        self.clean(self.driver.delete_image(owner, scope).await, "")
    }

    async fn close(&self) {
        self.driver.close().await;
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};

    use super::*;
    use crate::{Bootstrap, ErrorKind};

    struct Quoting;

    #[async_trait]
    impl Driver for Quoting {
        async fn templates(&self) -> Result<Vec<Template>> {
            Err(Error::new(
                ErrorKind::LoginFailed,
                "admin with hunter22 or s3cr3t-key\nrefused",
            ))
        }

        async fn find(&self, _: &Owner) -> Result<Option<Vm>> {
            Err(Error::new(ErrorKind::Unavailable, "я ".repeat(100_000)))
        }

        async fn create(&self, request: &VmRequest) -> Result<Vm> {
            let data = &request.bootstrap.data;
            Err(Error::new(
                ErrorKind::InvalidRequest,
                format!("bad {data:?}, sent as '{}'", BASE64_STANDARD.encode(data)),
            ))
        }

        async fn delete(&self, _: &Owner) -> Result<Deletion> {
            Ok(Deletion::Gone)
        }
    }

    #[tokio::test]
    async fn errors_lose_credentials_bootstrap_data_and_bulk() {
        let secret = [
            ("username", "admin"),
            ("password", "hunter22\n"),
            ("clouds.yaml", "auth:\n  secret: 's3cr3t-key'"),
        ];
        let driver = Redacting::new(Box::new(Quoting), &secret.into_iter().collect());
        let owner = Owner::new("default", "prod", "a");
        assert_eq!(
            driver.templates().await.unwrap_err().message,
            "admin with [hidden] or [hidden] refused"
        );
        assert_eq!(
            driver.find(&owner).await.unwrap_err().message.len(),
            MESSAGE_LIMIT - 1,
            "the next letter takes two bytes"
        );
        let data =
            Bootstrap::cloud_config("#cloud-config\ntoken: abcdef.0123456789abcdef0123456789\n");
        let error = driver
            .create(&VmRequest::new(owner, "t", data))
            .await
            .unwrap_err();
        assert_eq!(
            error.message,
            r#"bad "[hidden]\n[hidden]\n", sent as '[hidden]'"#
        );
    }
}
