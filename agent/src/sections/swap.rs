//! Turning swap off, now and at boot.

use crate::{change::Impact, lines, problem::Result, survey::Survey, systemd};

pub async fn survey(survey: &mut Survey<'_>) -> Result {
    let fstab = survey.text("/etc/fstab").await?;
    let is_swap = |line: &str| {
        !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
    };
    if fstab.lines().any(is_swap) {
        let text = lines(fstab.lines().map(|line| {
            if is_swap(line) {
                format!("# {line}")
            } else {
                line.into()
            }
        }));
        survey.edit("/etc/fstab", &text, &Impact::default()).await?;
    }
    // systemd also finds swap that fstab does not list: partitions by their type, and zram.
    if systemd::find(survey.host, "swap.target")
        .await?
        .is_some_and(|unit| unit.load_state != "masked")
    {
        survey.run(
            "keep systemd from turning swap on",
            &["systemctl", "mask", "swap.target"],
        );
    }
    if survey.text("/proc/swaps").await?.lines().count() > 1 {
        survey.run("turn swap off", &["swapoff", "-a"]);
    }
    Ok(())
}
