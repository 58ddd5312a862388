//! Reading a mounted image. Its links are followed inside it, and never out to this machine.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::{Component, Path, PathBuf},
};

use refit_crds::version::Version;

const MOST_LINKS: usize = 40;
/// Far above containerd's index and the largest Kubernetes program.
const SIZE_LIMIT: u64 = 512 << 20;

/// Where `path` leads, if anything is there.
pub fn locate(root: &Path, path: &str) -> io::Result<Option<PathBuf>> {
    let (mut inside, mut rest, mut links) = (PathBuf::new(), PathBuf::from(path), 0);
    loop {
        let mut names = rest.components();
        let (name, mut after) = (names.next(), names.as_path().to_owned());
        match name {
            None => return Ok(Some(root.join(inside))),
            Some(Component::RootDir) => inside.clear(),
            Some(Component::ParentDir) => drop(inside.pop()),
            Some(Component::Normal(name)) => match root.join(&inside).join(name).symlink_metadata()
            {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(error),
                Ok(found) if !found.is_symlink() => inside.push(name),
                Ok(_) if links == MOST_LINKS => {
                    return Err(io::Error::other("its links form a loop"));
                }
                Ok(_) => {
                    (after, links) = (
                        root.join(&inside).join(name).read_link()?.join(after),
                        links + 1,
                    )
                }
            },
            Some(_) => {}
        }
        rest = after;
    }
}

/// Only a regular file is opened: a pipe would never end.
fn open(root: &Path, path: &str) -> io::Result<Option<File>> {
    let Some(path) = locate(root, path)?.filter(|path| path.is_file()) else {
        return Ok(None);
    };
    let file = File::open(path)?;
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            SIZE_LIMIT >> 20
        )));
    }
    Ok(Some(file))
}

pub fn read(root: &Path, path: &str) -> io::Result<Option<Vec<u8>>> {
    let mut content = Vec::new();
    Ok(open(root, path)?
        .map(|mut file| file.read_to_end(&mut content))
        .transpose()?
        .map(|_| content))
}

pub fn list(root: &Path, folder: &str) -> io::Result<Vec<String>> {
    let Some(folder) = locate(root, folder)?.filter(|folder| folder.is_dir()) else {
        return Ok(Vec::new());
    };
    let names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    Ok(names
        .collect::<io::Result<BTreeSet<_>>>()?
        .into_iter()
        .collect())
}

/// Whether the unit is linked to /dev/null.
pub fn is_masked(root: &Path, unit: &str) -> io::Result<bool> {
    let link =
        locate(root, "/etc/systemd/system")?.and_then(|folder| folder.join(unit).read_link().ok());
    Ok(link.is_some_and(|target| target == Path::new("/dev/null")))
}

/// The version that Go's linker stamped into a Kubernetes program: it stands alone between zero bytes.
pub fn stamped_version(root: &Path, path: &str) -> io::Result<Option<Version>> {
    let Some(file) = open(root, path)? else {
        return Ok(None);
    };
    let (mut file, mut piece, mut found) = (BufReader::new(file), Vec::new(), BTreeSet::new());
    while file.read_until(0, &mut piece)? > 0 {
        if let [b'v', b'1', b'.', .., 0] = piece[..] {
            found.extend(
                str::from_utf8(&piece[..piece.len() - 1])
                    .ok()
                    .and_then(|text| text.parse::<Version>().ok()),
            );
        }
        piece.clear();
    }
    Ok(found.pop_first().filter(|_| found.is_empty()))
}
