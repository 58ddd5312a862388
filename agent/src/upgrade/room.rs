//! Whether the disks have room for the copies of etcd's data that an upgrade or a restore makes.

use std::collections::BTreeMap;

use crate::{
    host::Host,
    problem::{At, Result, check, failed},
};

/// etcd, the logs and the new images are often on the same disk.
const SPARE_KIB: u64 = 512 << 10;

pub async fn size_in_kib(host: &dyn Host, path: &str) -> Result<u64> {
    // du fails if a file goes while it counts, and still prints the sum.
    let output = host.query(&["du", "-s", "-k", path]).await.at("du")?;
    match output.stdout.split_whitespace().next().map(str::parse) {
        Some(Ok(size)) => Ok(size),
        _ => failed(format!("cannot measure {path}: {}", output.stderr.trim())),
    }
}

/// `needs` are folders, each with the KiB that will be written to it.
pub async fn expect(host: &dyn Host, needs: &[(&str, u64)], purpose: &str) -> Result {
    let mut taken = BTreeMap::<String, u64>::new();
    for (folder, size) in needs {
        let (mount, free) = disk_of(host, folder).await?;
        let needed = taken.entry(mount.clone()).or_insert(SPARE_KIB);
        *needed += size;
        if *needed > free {
            return failed(format!(
                "{mount} has {} MiB free, and needs {} MiB for {purpose}",
                free >> 10,
                *needed >> 10
            ));
        }
    }
    Ok(())
}

/// Where the folder's file system is mounted, and its free KiB.
async fn disk_of(host: &dyn Host, folder: &str) -> Result<(String, u64)> {
    let mut existing = folder;
    while host.inspect(existing).await.at(existing)?.is_none() {
        let parent = existing.rsplit_once('/').map(|(parent, _)| parent);
        existing = parent.filter(|parent| !parent.is_empty()).unwrap_or("/");
    }
    let output = host.query(&["df", "-P", "-k", existing]).await.at("df")?;
    let table = check(output, &format!("measure the disk of {folder}"))?;
    let row = table.lines().nth(1).unwrap_or_default();
    let columns: Vec<_> = row.split_whitespace().collect();
    match columns.get(3).map(|free| free.parse()) {
        Some(Ok(free)) if columns.len() > 5 => Ok((columns[5..].join(" "), free)),
        _ => failed(format!("cannot tell the free space of {folder} from df")),
    }
}
