//! The time and memory of `refit scan`, by the number of manifests. It fails unless both grow linearly.

use std::{
    env, fs,
    io::Read,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const COUNTS: [usize; 3] = [2_500, 5_000, 10_000];
/// How much more one manifest may cost in the largest run than in the smallest.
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
    let mut refit = Command::new(
        env::current_exe()?
            .ancestors()
            .nth(2)
            .context("no target folder")?
            .join("refit"),
    );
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

fn main() -> Result<()> {
    println!(
        "{:<16}{:>10}{:>10}{:>10}",
        "refit scan", "manifests", "seconds", "MiB"
    );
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
            let [seconds, memory] = measure(folder.path(), count)?;
            println!("{layout:<16}{count:>10}{seconds:>10.2}{memory:>10.1}");
            costs.push([seconds, memory].map(|cost| cost / count as f64));
        }
        let is_linear = costs[0]
            .iter()
            .zip(&costs[costs.len() - 1])
            .all(|(first, last)| last / first <= MAX_RATIO);
        ensure!(
            is_linear,
            "with {layout}, the cost of a manifest grew more than {MAX_RATIO} times"
        );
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
        println!(
            "{what:<16}{:>10}{:>10.2}",
            "refused",
            started.elapsed().as_secs_f64()
        );
    }
    Ok(())
}
