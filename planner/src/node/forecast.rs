//! The most that a change of items can do to a node. The agent compares with the host, and may find less to do.

use super::{kubelet::needs_drain, merge::Merged};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Forecast {
    Unchanged,
    NoReboot,
    Drain,
    /// That depends on the host: on a module being loaded, say, or on what a package asks for.
    MayReboot,
    Reboot,
}

pub fn forecast(before: &Merged, after: &Merged) -> Forecast {
    let changed = after.settings.iter().filter(|(setting, source)| {
        before
            .settings
            .get(*setting)
            .is_none_or(|old| old.value != source.value)
    });
    let each =
        changed.map(
            |(setting, source)| match setting.split('[').next().unwrap_or_default() {
                "kernelarguments" => Forecast::Reboot,
                "reboot.whenRequired" if source.value == true => Forecast::MayReboot,
                "packages" | "kubelet.cgroupDriver" | "runtimecfg.cgroupdriver" => {
                    Forecast::MayReboot
                }
                "kernelmodules"
                    if source.value["blacklist"] == true || source.value["options"].is_array() =>
                {
                    Forecast::MayReboot
                }
                name if name.strip_prefix("kubelet.").is_some_and(needs_drain) => Forecast::Drain,
                _ => Forecast::NoReboot,
            },
        );
    each.max().unwrap_or(if before.revision == after.revision {
        Forecast::Unchanged
    } else {
        Forecast::NoReboot
    })
}
