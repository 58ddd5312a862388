//! The rules, in the order in which they are checked.

mod failures;
mod images;
mod lifecycle;
mod ownership;
mod templates;

use futures::future::LocalBoxFuture;

use super::trial::{Check, Trial};

type Checker = fn(&Trial) -> LocalBoxFuture<'_, Check>;

/// It is always checked, and no other rule is unless it passes.
pub const FIRST: &str = "templates";

pub struct Rule {
    pub name: &'static str,
    pub requires: &'static str,
    /// The most VMs that it creates for itself, were the driver to refuse none.
    pub(super) own_vms: usize,
    pub(super) shares_vm: bool,
    /// What else the platform's owner should know beforehand.
    pub(super) also: Option<&'static str>,
    pub(super) check: Checker,
}

const fn rule(name: &'static str, requires: &'static str, check: Checker) -> Rule {
    Rule {
        name,
        requires,
        own_vms: 0,
        shares_vm: false,
        also: None,
        check,
    }
}

impl Rule {
    const fn shared(self) -> Self {
        Self {
            shares_vm: true,
            ..self
        }
    }

    const fn vms(self, own_vms: usize) -> Self {
        Self { own_vms, ..self }
    }

    const fn also(self, notice: &'static str) -> Self {
        Self {
            also: Some(notice),
            ..self
        }
    }
}

pub const RULES: &[Rule] = &[
    rule(
        FIRST,
        "Templates have unique ids, and the chosen one is among them",
        |t| Box::pin(templates::listed(t)),
    ),
    rule(
        "template-version",
        "A template's version comes from its metadata, never its name",
        |t| Box::pin(templates::version(t)),
    ),
    rule(
        "capacity",
        "Capacity is answered, if only as unknown",
        |t| Box::pin(lifecycle::capacity(t)),
    ),
    rule(
        "find-absent",
        "An owner that never had a VM has none",
        |t| Box::pin(lifecycle::find_absent(t)),
    ),
    rule(
        "delete-absent",
        "Deleting a VM that never was answers Gone",
        |t| Box::pin(lifecycle::delete_absent(t)),
    ),
    rule(
        "create",
        "A VM starts, with its marker and a provider ID",
        |t| Box::pin(lifecycle::create(t)),
    )
    .shared(),
    rule("find", "The VM is found as it was created", |t| {
        Box::pin(lifecycle::find(t))
    })
    .shared(),
    rule(
        "guest-data",
        "The guest gets its host name, and its bootstrap data byte for byte",
        |t| Box::pin(lifecycle::guest_data(t)),
    )
    .shared(),
    rule(
        "repeated-create",
        "A create whose reply was lost is repeated without a second VM",
        |t| Box::pin(failures::repeated_create(t)),
    )
    .shared(),
    rule(
        "restart",
        "A restarted driver finds the VM and makes no second one",
        |t| Box::pin(failures::restart(t)),
    )
    .shared(),
    rule(
        "failed-look-up",
        "A look-up over a broken connection is an error, never absence",
        |t| Box::pin(failures::failed_look_up(t)),
    )
    .shared(),
    rule(
        "wrong-login",
        "A wrong login gives LoginFailed, never absence",
        |t| Box::pin(failures::wrong_login(t)),
    )
    .shared()
    .also("Log in once with a wrong password or token."),
    rule(
        "dropped-create",
        "A create that is dropped again and again ends with one VM",
        |t| Box::pin(failures::dropped_create(t)),
    )
    .shared()
    .vms(failures::DROP_TRIES),
    rule(
        "delete-after-drop",
        "Once delete answers Gone, a dropped create yields no VM",
        |t| Box::pin(failures::delete_after_drop(t)),
    )
    .shared()
    .vms(failures::DROP_TRIES + failures::DROP_POINTS.len()),
    rule(
        "foreign-marker",
        "A VM with the owner's name and another marker is neither adopted nor deleted",
        |t| Box::pin(ownership::foreign_marker(t)),
    )
    .shared()
    .vms(1),
    rule(
        "two-namespaces",
        "Machines of one name in two namespaces each have their own VM",
        |t| Box::pin(ownership::two_namespaces(t)),
    )
    .vms(2),
    rule(
        "ten-at-once",
        "Ten creates at once give ten VMs and ten provider IDs",
        |t| Box::pin(ownership::ten_at_once(t)),
    )
    .vms(10),
    rule("delete", "The VM is gone when delete says so", |t| {
        Box::pin(lifecycle::delete(t))
    })
    .vms(1),
    rule("delete-twice", "A second delete answers Gone too", |t| {
        Box::pin(lifecycle::delete_twice(t))
    })
    .vms(1),
    rule(
        "console-delete",
        "A VM deleted in the platform's console is absent, and deleting it succeeds",
        |t| Box::pin(lifecycle::console_delete(t)),
    )
    .vms(1),
    rule(
        "unknown-option",
        "An unknown option gives InvalidRequest and no VM",
        |t| Box::pin(lifecycle::unknown_option(t)),
    )
    .vms(1),
    rule(
        "missing-template",
        "A missing template gives TemplateMissing and no VM",
        |t| Box::pin(templates::missing(t)),
    )
    .vms(1),
    rule(
        "ambiguous-template",
        "A name that two templates share gives TemplateAmbiguous, both ids and no VM",
        |t| Box::pin(templates::ambiguous(t)),
    )
    .vms(1)
    .also("If two templates share a name, ask for a VM by that name, which must be refused."),
    rule(
        "removed-template",
        "A VM outlives its template: it is resumed, found and deleted",
        |t| Box::pin(templates::removed(t)),
    )
    .vms(1),
    rule(
        "stopped-create",
        "Create starts a VM that has stopped",
        |t| Box::pin(images::stopped_create(t)),
    )
    .vms(1),
    rule(
        "import",
        "An import is listed once, with its version and marker, and can be deleted",
        |t| Box::pin(images::import(t)),
    )
    .also("If it has an image, import that twice, and delete the template again."),
    rule(
        "broken-import",
        "An import whose content fails at its very end leaves no template",
        |t| Box::pin(images::broken_import(t)),
    ),
    rule(
        "build",
        "A stopped VM becomes a template that outlives it",
        |t| Box::pin(images::build(t)),
    )
    .vms(1),
    rule(
        "no-secrets",
        "No error holds a credential or bootstrap data",
        |t| Box::pin(failures::no_secrets(t)),
    )
    .vms(1),
];
