//! A state as a coloured word.

use askama::{Template, filters::HtmlSafe};

use crate::{ui::Ui, words::say};

/// Each state's name in the API or the planner, its tone, and its label.
const STATES: &[(&str, &str, &str)] = &[
    ("Abandoned", "warn", say("Abandoned")),
    ("Accepted", "warn", say("Accepted")),
    ("AddOn", "plain", say("Add-on")),
    ("AfterStep", "plain", say("After the step")),
    ("AfterUpgrade", "plain", say("After the upgrade")),
    ("Ambiguous", "bad", say("Ambiguous")),
    ("Applied", "good", say("Applied")),
    ("Applying", "busy", say("Applying")),
    ("Approved", "good", say("Approved")),
    ("Asked", "busy", say("Asked for")),
    ("Backup", "plain", say("Backup")),
    ("BeforeStep", "plain", say("Before the step")),
    ("BeforeUpgrade", "plain", say("Before the upgrade")),
    ("Blocked", "bad", say("Blocked")),
    ("Blocker", "bad", say("Blocker")),
    ("Building", "busy", say("Being built")),
    ("Changed", "plain", say("Changed")),
    ("Checking", "busy", say("Being checked")),
    ("Complete", "good", say("Complete")),
    ("Corrected", "warn", say("Corrected")),
    ("Done", "good", say("Done")),
    ("Drain", "warn", say("Will be drained")),
    ("Failed", "bad", say("Failed")),
    ("Fails", "bad", say("Would fail")),
    ("Gap", "warn", say("Gap")),
    ("GoingBack", "warn", say("Going back")),
    ("Halted", "bad", say("Halted")),
    ("Importing", "busy", say("Being imported")),
    ("Info", "plain", say("Note")),
    ("Joining", "busy", say("Joining")),
    ("Joins", "good", say("Would join")),
    ("Leaving", "plain", say("Leaving")),
    ("MayReboot", "warn", say("May reboot")),
    ("Missing", "bad", say("Missing")),
    ("NeedsDisruption", "warn", say("Needs a restart")),
    ("NoReboot", "good", say("No reboot")),
    ("NotApplied", "bad", say("Not applied")),
    ("NotBooted", "bad", say("Not booted")),
    ("NotReady", "warn", say("Not ready")),
    ("Outdated", "warn", say("Outdated")),
    ("Paused", "warn", say("Cluster paused")),
    ("Pending", "plain", say("Pending")),
    ("Prepared", "busy", say("Prepared")),
    ("Protected", "warn", say("Protected")),
    ("Proved", "good", say("Proved")),
    ("Ready", "good", say("Ready")),
    ("Reboot", "bad", say("Will reboot")),
    ("Rebooting", "busy", say("Rebooting")),
    ("Refreshed", "good", say("Refreshed")),
    ("Removed", "plain", say("Removed")),
    ("Restart", "warn", say("Needs a restart")),
    ("Retired", "plain", say("Retired")),
    ("Reverted", "bad", say("Reverted")),
    ("RolledBack", "warn", say("Rolled back")),
    ("Running", "busy", say("Running")),
    ("Soaking", "busy", say("Soaking")),
    ("Spreading", "busy", say("Spreading")),
    ("Step", "plain", say("Step")),
    ("Superseded", "plain", say("Superseded")),
    ("Suspect", "bad", say("Suspect")),
    ("Suspended", "warn", say("Paused")),
    ("Task", "plain", say("Task")),
    ("Tie", "warn", say("Tie")),
    ("Unattended", "bad", say("Nothing is acting")),
    ("Unchanged", "plain", say("No change")),
    ("Unknown", "plain", say("Unknown")),
    ("Unmanaged", "plain", say("No stated version")),
    ("Unverified", "plain", say("Unverified")),
    ("UpToDate", "good", say("Up to date")),
    ("Updating", "busy", say("Updating")),
    ("Upgraded", "good", say("Upgraded")),
    ("Upgrading", "busy", say("Upgrading")),
    ("Usable", "good", say("Usable")),
    ("Waiting", "warn", say("Waiting")),
    ("Warning", "warn", say("Warning")),
    ("Withdrawn", "warn", say("Withdrawn")),
    ("WrongVersion", "bad", say("Wrong version")),
];

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<span class="badge {{ tone }}">{{ label }}</span>"#
)]
pub struct Badge {
    pub tone: &'static str,
    pub label: String,
}

impl HtmlSafe for Badge {}

impl Badge {
    pub fn new(ui: &Ui, state: &str) -> Self {
        let known = STATES.iter().find(|(name, ..)| *name == state);
        let (tone, label) = known.map_or(("plain", state), |(_, tone, label)| (tone, label));
        Self {
            tone,
            label: ui.t(label),
        }
    }
}
