//! What a process has used, and what an API server has been asked.

use std::fs;

use anyhow::Result;
use axum::http::Request;
use refit_tests::{process::Process, rig::Management};

/// For ten times the size.
pub const MAX_GROWTH: f64 = 13.0;

pub fn cpu_seconds(process: &Process) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    // utime and stime of proc_pid_stat(5), in hundredths.
    let fields = stat.split(' ').skip(13).take(2);
    let ticks: Result<f64, _> = fields.map(str::parse::<f64>).sum();
    Ok(ticks? / 100.0)
}

/// The reads that the API server has answered, whoever sent them.
pub async fn reads(api: &Management) -> Result<f64> {
    let is_read = |series: &str| {
        ["GET", "LIST", "WATCH"]
            .iter()
            .any(|verb| has(series, "verb", verb))
    };
    counter(api, "apiserver_request_total", is_read).await
}

/// The same for writes, but for the Lease that the API server itself renews.
pub async fn writes(api: &Management) -> Result<f64> {
    let is_write = |series: &str| {
        let verbs = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
        verbs.iter().any(|verb| has(series, "verb", verb)) && !has(series, "resource", "leases")
    };
    counter(api, "apiserver_request_total", is_write).await
}

/// On the rig, Refit's manager is the only service account.
pub async fn requests_by_refit(api: &Management) -> Result<f64> {
    let name = "apiserver_flowcontrol_dispatched_requests_total";
    counter(api, name, |series| {
        has(series, "flow_schema", "service-accounts")
    })
    .await
}

fn has(series: &str, label: &str, value: &str) -> bool {
    series.contains(&format!(r#"{label}="{value}""#))
}

/// The sum of those series of one of the API server's metrics.
async fn counter(api: &Management, name: &str, counts: impl Fn(&str) -> bool) -> Result<f64> {
    let request = Request::get("/metrics").body(Vec::new())?;
    let metrics = api.client().request_text(request).await?;
    let prefix = format!("{name}{{");
    let mut sum = 0.0;
    for (series, value) in metrics.lines().filter_map(|line| line.rsplit_once(' ')) {
        if series.starts_with(&prefix) && counts(series) {
            sum += value.parse::<f64>()?;
        }
    }
    Ok(sum)
}

pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
