//! The time and memory of `refit scan`, by the number of manifests.

use std::{
    fs,
    io::Read,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use refit_tests::qemu::built;
use serde_json::Value;

use crate::table::Table;

const COUNTS: [usize; 2] = [2_500, 10_000];
/// How much more one manifest may cost in the larger run.
const MAX_RATIO: f64 = 1.5;

/// One in five has a removed API.
fn manifest(number: usize) -> String {
    let version = if number.is_multiple_of(5) {
        "apps/v1beta2"
    } else {
        "apps/v1"
    };
    format!(
        "---
apiVersion: {version}
kind: Deployment
metadata:
  name: app-{number}
  namespace: shop
  labels:
    app.kubernetes.io/name: app-{number}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: app-{number}
  template:
    metadata:
      labels:
        app: app-{number}
    spec:
      containers:
        - name: app
          image: example.com/shop/app:1.{number}
          ports:
            - containerPort: 8080
          resources:
            requests: {{cpu: 100m, memory: 128Mi}}
"
    )
}

fn scan(path: &Path) -> Result<Command> {
    let mut refit = Command::new(built("refit")?);
    refit
        .args(["scan", "--to", "1.35", "-o", "json", "-f"])
        .arg(path);
    Ok(refit)
}

/// Seconds, and the most memory that was resident, in MiB.
fn measure(path: &Path, count: usize) -> Result<[f64; 2]> {
    let started = Instant::now();
    let mut child = scan(path)?.stdout(Stdio::piped()).spawn()?;
    let (mut stdout, mut report) = (child.stdout.take().context("no pipe")?, vec![0]);
    // The work is done by the first byte, and a report that overfills the pipe keeps the process alive.
    stdout.read_exact(&mut report)?;
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    stdout.read_to_end(&mut report)?;
    ensure!(child.wait()?.code() == Some(3), "the scan did not block");
    let seconds = started.elapsed().as_secs_f64();
    let report: Value = serde_json::from_slice(&report)?;
    ensure!(
        report["manifests"] == count
            && report["findings"].as_array().map(Vec::len) == Some(count / 5)
    );
    let peak = status
        .split_whitespace()
        .skip_while(|word| *word != "VmHWM:")
        .nth(1)
        .context("no VmHWM")?;
    Ok([seconds, peak.parse::<f64>()? / 1024.0])
}

pub fn run(table: &mut Table) -> Result<()> {
    for (layout, files) in [("a file each", usize::MAX), ("one file", 1)] {
        let mut costs = Vec::new();
        for count in COUNTS {
            let (folder, all) = (
                tempfile::tempdir()?,
                (0..count).map(manifest).collect::<Vec<_>>(),
            );
            for (number, part) in all.chunks(count.div_ceil(files)).enumerate() {
                fs::write(folder.path().join(format!("{number}.yaml")), part.concat())?;
            }
            costs.push(measure(folder.path(), count)?);
        }
        let [few, many] = COUNTS;
        for (index, unit) in ["seconds", "MiB"].into_iter().enumerate() {
            let (small, large) = (costs[0][index], costs[1][index]);
            table.note(&format!("{many} manifests, {layout}: {unit}"), large);
            let growth = (large / many as f64) / (small / few as f64);
            table.at_most(
                &format!("  per manifest, times that of {few}"),
                growth,
                MAX_RATIO,
            );
        }
    }
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    for (what, content) in [
        ("an alias bomb", format!("a0: &a0 x\n{bomb}")),
        ("64 MiB", " ".repeat(64 << 20)),
    ] {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, content)?;
        let started = Instant::now();
        ensure!(
            scan(file.path())?.output()?.status.code() == Some(1),
            "{what} was not refused"
        );
        table.note(
            &format!("Seconds to refuse {what}"),
            started.elapsed().as_secs_f64(),
        );
    }
    Ok(())
}
