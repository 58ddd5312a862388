//! kernelarguments, and what else must outlast a reboot.

use refit_tests::qemu::Image;
use serde_json::json;

use crate::node::{APPLY, LIMIT, SLEEPER, in_guest};

pub const ADD_SWAP: &str = "
    mkswap --file --size 16M /swapfile
    echo '/swapfile none swap sw 0 0' >> /etc/fstab
    systemctl daemon-reload
    swapon /swapfile";

#[test]
fn kernel_arguments_reach_proc_cmdline_through_one_reboot_that_other_settings_outlast() {
    in_guest(Image::Worker, |node| {
        node.run(ADD_SWAP)?;
        let own_arguments = node.run("cat /proc/cmdline")?;
        let first_boot = node.boot_id()?;
        node.stage(json!({
            "kernelarguments": [
                {"param": "GRUB_CMDLINE_LINUX", "arguments": [
                    {"name": "transparent_hugepage", "value": "never"},
                    {"name": "refit.test", "value": "1"},
                ]},
                {"param": "GRUB_DISTRIBUTOR", "value": "It's $(touch /srv/ran)"},
            ],
            "kernelmodules": [{"name": "br_netfilter", "autoload": true}],
            "sysctl": {"param": {"net.bridge.bridge-nf-call-arptables": "0"}},
            "swap": {},
            "kubelet": {"protectKernelDefaults": true},
        }))?;
        // The reboot may cut the connection before the agent has ended.
        let applied = node.attempt(&format!("{APPLY} --reboot"))?;
        assert!(!matches!(applied.status.code(), Some(1 | 2)), "{applied:?}");
        node.wait_for_reboot(&first_boot)?;

        let cmdline = node.run("cat /proc/cmdline")?;
        let added = ["transparent_hugepage=never", "refit.test=1"];
        for word in own_arguments
            .split(' ')
            .filter(|word| word.starts_with("console="))
            .chain(added)
        {
            assert!(
                cmdline.split(' ').any(|it| it == word),
                "{word} is not in {cmdline}"
            );
        }
        assert_eq!(
            node.run("sysctl -n net.bridge.bridge-nf-call-arptables")?,
            "0"
        );
        node.wait_for(SLEEPER, LIMIT)?;
        assert_eq!(node.run("swapon --show; ls /srv")?, "");
        node.changes_nothing(&format!("{APPLY} --reboot"))?;
        assert_eq!(node.run("journalctl --list-boots -q | wc -l")?, "2");
        Ok(())
    });
}
