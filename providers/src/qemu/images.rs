//! The folder of templates. Each is NAME.qcow2, with what is known of it in NAME.json.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use super::{at, process, refused, unanswered};
use crate::{Content, Error, ErrorKind, NewImage, Result, Template, Time, image::disk::Format};

const DRAFT_PREFIX: &str = ".refit-draft-";

#[derive(Clone)]
pub struct Templates(PathBuf);

impl Templates {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    fn names(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.0).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let names = entries
            .map_err(at(&self.0))?
            .into_iter()
            .map(|entry| entry.file_name());
        Ok(names.filter_map(|name| name.into_string().ok()).collect())
    }

    fn image(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.qcow2"))
    }

    fn record(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    pub fn list(&self) -> Result<Vec<Template>> {
        let mut templates = Vec::new();
        for file in self.names()? {
            if let Some(name) = file.strip_suffix(".qcow2") {
                templates.extend(self.describe(name).map_err(at(&self.image(name)))?);
            }
        }
        Ok(templates)
    }

    /// None for a file that is not a qcow2 image.
    fn describe(&self, name: &str) -> io::Result<Option<Template>> {
        let (mut file, mut header) = (File::open(self.image(name))?, [0; 32]);
        if file.read_exact(&mut header).is_err() || !header.starts_with(b"QFI\xfb") {
            return Ok(None);
        }
        let size = u64::from_be_bytes(std::array::from_fn(|index| header[24 + index]));
        let (record, stored) = (self.read_record(name)?, file.metadata()?);
        let id = id(name, &stored);
        // A person's copy, or their image under our name, is theirs.
        let marker = record["marker"].as_str().filter(|_| record["id"] == id);
        Ok(Some(Template {
            marker: marker.map(Into::into),
            id,
            name: name.into(),
            kube_version: record["kubeVersion"].as_str().map(Into::into),
            min_disk_gib: size.div_ceil(1 << 30).try_into().ok(),
            size_bytes: Some(stored.len()),
            created_at: Timestamp::from_second(stored.mtime()).ok().map(Time),
            ..Template::default()
        }))
    }

    fn read_record(&self, name: &str) -> io::Result<Value> {
        match fs::read_to_string(self.record(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Value::Null),
            text => serde_json::from_str(text?.trim_start_matches('\u{feff}')).map_err(|error| {
                io::Error::other(format!("{name}.json beside it is not JSON: {error}"))
            }),
        }
    }

    fn marked(&self, marker: &str) -> Result<Option<Template>> {
        let mut all = self.list()?.into_iter();
        Ok(all.find(|template| template.marker.as_deref() == Some(marker)))
    }

    /// Whether the image has been made. It fails if it cannot be under that name.
    pub fn has(&self, image: &NewImage) -> Result<bool> {
        let name = &image.name;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err(refused(
                "a template's name has only letters, digits, '-', '.' and '_'",
            ));
        }
        if self.marked(&image.owner.marker)?.is_some() {
            return Ok(true);
        }
        let record = self.read_record(name).map_err(at(&self.record(name)))?;
        let is_others = !record.is_null() && record["marker"] != image.owner.marker;
        if self.image(name).exists() || is_others {
            return Err(Error::new(
                ErrorKind::NameTaken,
                format!("another template is named {name}"),
            ));
        }
        Ok(false)
    }

    /// A file that is not listed, and goes when it is dropped.
    fn draft(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .tempfile_in(&self.0)
    }

    /// The content as a qcow2 draft.
    pub async fn receive(&self, mut content: Content) -> Result<TempPath> {
        let format = Format::of(&mut content).await?;
        let (file, draft) = self.draft().map_err(at(&self.0))?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        while let Some(chunk) = content.chunk().await? {
            file.write_all(&chunk).await.map_err(at(&draft))?;
        }
        file.flush().await.map_err(at(&draft))?;
        if format == Format::Qcow2 {
            file.sync_all().await.map_err(at(&draft))?;
            return Ok(draft);
        }
        let templates = self.clone();
        let convert = move || templates.flatten(&draft, format);
        tokio::task::spawn_blocking(convert)
            .await
            .map_err(unanswered)?
    }

    pub fn flatten(&self, disk: &Path, format: Format) -> Result<TempPath> {
        let (file, draft) = self.draft().map_err(at(&self.0))?.into_parts();
        process::flatten(disk, format.name(), &draft)?;
        file.sync_all().map_err(at(&draft))?;
        Ok(draft)
    }

    /// The record comes first, so that the image is never listed without its marker.
    pub fn publish(&self, draft: &Path, image: &NewImage) -> Result<()> {
        if self.has(image)? {
            return Ok(());
        }
        let steps = || {
            let record = json!({
                "kubeVersion": image.kube_version,
                "marker": image.owner.marker,
                "id": id(&image.name, &draft.metadata()?),
                "imageSha256": image.sha256,
            });
            let mut file = self.draft()?;
            file.write_all(record.to_string().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(self.record(&image.name))?;
            // Unlike a rename, this never overwrites.
            fs::hard_link(draft, self.image(&image.name))?;
            File::open(&self.0)?.sync_all()
        };
        steps().map_err(at(&self.image(&image.name)))
    }

    /// Each VM has its own copy, so none breaks.
    pub fn delete(&self, marker: &str) -> Result<()> {
        let Some(Template { name, .. }) = self.marked(marker)? else {
            return Ok(());
        };
        [self.image(&name), self.record(&name)]
            .iter()
            .try_for_each(|path| fs::remove_file(path).map_err(at(path)))
    }

    /// Removes what a killed plugin has left: drafts, and its own records that have no image.
    pub fn sweep(&self) -> Result<()> {
        let is_lone_record = |name: &str| {
            let is_ours = self
                .read_record(name)
                .is_ok_and(|record| record["marker"].is_string());
            is_ours && !self.image(name).exists()
        };
        for file in self.names()? {
            if file.starts_with(DRAFT_PREFIX)
                || file.strip_suffix(".json").is_some_and(is_lone_record)
            {
                let path = self.0.join(file);
                fs::remove_file(&path).map_err(at(&path))?;
            }
        }
        Ok(())
    }
}

/// Another image under the same name has another id.
fn id(name: &str, file: &Metadata) -> String {
    format!("{name}@{:x}-{:x}", file.ino(), file.mtime())
}
