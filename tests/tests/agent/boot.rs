//! Single kernel arguments, and those that a host needs in order to boot.

use super::*;

const GRUB: &str = "/etc/default/grub";

fn arguments(list: Value) -> Wanted {
    item(json!({"kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "arguments": list}]}))
}

fn booted(family: Family, defaults: &str) -> FakeHost {
    let host = FakeHost::new(family);
    host.write(GRUB, defaults);
    host.sh(match family {
        Family::Debian => "update-grub",
        Family::Rhel => "grub2-mkconfig -o /boot/grub2/grub.cfg --update-bls-cmdline",
    });
    host.reset();
    host
}

fn running(host: &FakeHost) -> String {
    let line = text(host, "/proc/cmdline");
    Vec::from_iter(line.split_whitespace().skip(3)).join(" ")
}

#[tokio::test]
async fn one_argument_is_added_changed_and_removed_and_the_hosts_own_stay() {
    for family in FAMILIES {
        let own = "rd.lvm.lv=vg/root quiet transparent_hugepage=madvise";
        let host = booted(family, &format!("GRUB_CMDLINE_LINUX=\"{own}\"\n"));
        let pages = |value| json!({"name": "transparent_hugepage", "value": value});
        assert_needs(
            &pass(&host, &arguments(json!([pages("never")])), None).await,
            Disruption::Reboot,
        );
        for (value, added) in [
            ("never", " transparent_hugepage=never"),
            ("always", " transparent_hugepage=always"),
            ("madvise", ""),
        ] {
            applies(&host, &arguments(json!([pages(value)]))).await;
            assert_eq!(running(&host), format!("{own}{added}"));
        }
        let absent =
            ["quiet", "transparent-hugepage"].map(|name| json!({"name": name, "state": "absent"}));
        applies(&host, &arguments(json!(absent))).await;
        assert_eq!(
            text(&host, GRUB),
            "GRUB_CMDLINE_LINUX=\"rd.lvm.lv=vg/root\"\n"
        );
        assert_eq!(
            (running(&host), host.reboots()),
            ("rd.lvm.lv=vg/root".into(), 5)
        );
    }
}

#[tokio::test]
async fn arguments_that_already_hold_cost_no_reboot() {
    let host = FakeHost::new(Family::Rhel);
    let wanted = arguments(
        json!([{"name": "console", "value": "ttyS0"}, {"name": "quiet", "state": "absent"}]),
    );
    assert_eq!(pass(&host, &wanted, None).await, Outcome::Applied);
    assert_eq!(host.writes(), 0);
}

#[tokio::test]
async fn a_cloud_images_override_neither_hides_an_argument_nor_beats_one_unseen() {
    let host = FakeHost::new(Family::Debian);
    let cloud =
        "GRUB_CMDLINE_LINUX=cloud\nGRUB_CMDLINE_LINUX_DEFAULT=\"console=tty1 mitigations=auto\"\n";
    host.write("/etc/default/grub.d/50-cloudimg-settings.cfg", cloud);
    let off = json!({"name": "mitigations", "value": "off"});
    assert_fails(
        &settle(&host, &arguments(json!([off]))).await,
        "kernelarguments",
        "would undo mitigations=off",
    );
    let auto = json!({"name": "mitigations", "value": "auto", "state": "absent"});
    applies(
        &host,
        &arguments(json!([off, auto, {"name": "console", "value": "ttyS1"}])),
    )
    .await;
    assert_eq!(
        running(&host),
        "cloud console=ttyS1 mitigations=off console=tty1"
    );
}

#[tokio::test]
async fn losing_an_argument_that_finds_the_root_file_system_is_refused() {
    for family in FAMILIES {
        for word in [
            "rd.lvm.lv=vg/root",
            "rd.md.uuid=1:2",
            "rd.luks.uuid=luks-1",
            "cryptdevice=a:b",
            "rootflags=a",
        ] {
            let host = booted(
                family,
                &format!("DISK={word}\nGRUB_CMDLINE_LINUX=\"quiet $DISK\"\n"),
            );
            let variable = |value: &str| json!({"param": "GRUB_CMDLINE_LINUX", "value": value});
            for entry in [
                variable("nosmt"),
                json!({"param": "GRUB_CMDLINE_LINUX", "exist": false}),
                json!({"param": "DISK", "value": "other"}),
            ] {
                let outcome = settle(&host, &item(json!({"kernelarguments": [entry]}))).await;
                assert_fails(&outcome, "kernelarguments", &format!("would lose {word}"));
            }
            assert_eq!(host.writes(), 0);
            applies(
                &host,
                &item(json!({"kernelarguments": [variable(&format!("{word} nosmt"))]})),
            )
            .await;
            let absent = arguments(json!([{"name": word.split('=').next(), "state": "absent"}]));
            assert_fails(
                &settle(&host, &absent).await,
                "kernelarguments",
                "would lose",
            );
        }
    }
}

#[tokio::test]
async fn a_root_argument_that_only_the_boot_entry_has_is_not_regenerated_away() {
    let (host, entry) = (
        FakeHost::new(Family::Rhel),
        "/boot/loader/entries/linux.conf",
    );
    host.write(
        entry,
        &text(&host, entry).replace(" ro", " ro rd.luks.uuid=luks-1"),
    );
    host.reset();
    let outcome = settle(
        &host,
        &item(json!({"kernelarguments": [{"param": "GRUB_TIMEOUT", "value": "1"}]})),
    )
    .await;
    assert_fails(
        &outcome,
        "kernelarguments",
        "would lose rd.luks.uuid=luks-1",
    );
}
