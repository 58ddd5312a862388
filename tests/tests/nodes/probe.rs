//! A template proof's probe, run by the guest's cloud-init and reporting to the real manager.

use anyhow::{Context, Result};
use refit_mocks::guest::Probe;
use refit_planner::checks::fitness::cgroup_in_metric;
use refit_tests::{
    qemu::{Guest, Image},
    rig::ProofSite,
};
use serde_json::{Value, json};

/// One stage of cloud-init, with only the modules that the probe needs: a whole boot takes minutes here.
const CLOUD_INIT: &str = "
    cat >/etc/cloud/cloud.cfg.d/95-probe.cfg <<END
datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [write_files, runcmd, scripts_user]
END
    printf 'instance-id: %s\ndsmode: local\n' $(cat /proc/sys/kernel/random/boot_id) >/var/lib/cloud/seed/nocloud/meta-data
    timeout 200 cloud-init init --local 2>&1";

const TO_CGROUP_V1: &str = r#"
    echo 'GRUB_CMDLINE_LINUX="systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"' >>/etc/default/grub
    update-grub
    systemctl disable kubelet containerd
    sync"#;

/// Gives the guest the bootstrap data of a proof's VM, and returns what the provider then records.
async fn prove(site: &ProofSite, guest: &Guest, template: &str) -> Result<Value> {
    let proof = site.request(template).await?;
    let user_data = site
        .booted(&proof)
        .await?
        .user_data
        .context("the VM has no bootstrap data")?;
    let url: reqwest::Url = Probe::parse(&user_data)
        .context("the VM has no probe")?
        .url
        .parse()?;
    guest.expose(url.port().context("the URL has no port")?)?;
    guest.run("mkdir -p /var/lib/cloud/seed/nocloud")?;
    guest.write("/var/lib/cloud/seed/nocloud/user-data", user_data)?;
    let log = guest.run(CLOUD_INIT)?;
    assert!(log.contains("Refit probe: recorded"), "{log}");
    Ok(site.result(&proof).await?["host"].take())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_probe_reports_a_cgroup_v2_and_a_cgroup_v1_guest_as_they_are() -> Result<()> {
    let mut guest = Guest::start(Image::Worker)?;
    let site = ProofSite::start(&["unified", "legacy"], json!({})).await?;
    // Each fact comes from somewhere other than where the probe looks.
    let metrics = guest.run("curl -fsSk https://127.0.0.1:10250/metrics")?;
    assert_eq!(metrics.lines().find_map(cgroup_in_metric), Some(2));
    let version = metrics
        .split("git_version=\"")
        .nth(1)
        .and_then(|rest| rest.split('"').next());
    let containerd = guest.run("dpkg-query -W -f '${Version}' containerd | cut -d- -f1")?;
    let mut expected = json!({
        "kubelet": version,
        "kubeadm": version,
        "cgroup": 2,
        "runtime": format!("containerd://{containerd}"),
        "kernel": guest.run("ls /lib/modules")?,
    });
    assert_eq!(prove(&site, &guest, "unified").await?, expected);

    let first_boot = guest.boot_id()?;
    guest.run(TO_CGROUP_V1)?;
    // The reboot may cut the connection.
    guest.attempt("systemctl reboot --force")?;
    guest.wait_for_reboot(&first_boot)?;
    guest.run("grep -q ' cgroup .*name=systemd' /proc/mounts")?;
    guest.run("rm /usr/bin/curl; ln -s /usr/bin/busybox /usr/local/bin/wget")?;
    expected["cgroup"] = json!(1);
    assert_eq!(prove(&site, &guest, "legacy").await?, expected);
    eprintln!("The last report: {expected}");
    site.management.finish()
}
