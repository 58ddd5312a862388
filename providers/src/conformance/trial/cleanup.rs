//! The record of what a run may have made, and its removal.

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, future::join_all};

use super::{Check, Halt, Trial};
use crate::{Driver, Owner, Scope, conformance::Leftover};

const NOT_TRIED: &str = "the clean-up was cut short";

/// Things are entered before they are asked for, and struck off once they are seen to be gone.
#[derive(Default)]
pub struct Ledger {
    /// Each with the cause of its last failed removal.
    vms: Vec<(Owner, Option<String>)>,
    templates: Vec<(String, Option<String>)>,
    images: Vec<(Owner, Option<String>)>,
    outage: bool,
}

impl Ledger {
    pub fn expect_image(&mut self, owner: &Owner) {
        self.images.push((owner.clone(), None));
    }

    pub fn expect_vm(&mut self, owner: &Owner) {
        self.vms.push((owner.clone(), None));
    }
}

/// Strikes off what is gone, and notes why the rest is not.
fn settle<T: PartialEq>(entries: &mut Vec<(T, Option<String>)>, thing: &T, removal: Check) {
    match removal {
        Ok(()) => entries.retain(|(entry, _)| entry != thing),
        Err(Halt::Failed(cause) | Halt::NotRun(cause)) => {
            entries
                .iter_mut()
                .filter(|(entry, _)| entry == thing)
                .for_each(|entry| entry.1 = Some(cause.clone()));
        }
    }
}

impl Trial {
    pub async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Check {
        self.ledger.borrow_mut().templates.push((name.into(), None));
        let added = self.options.hooks.add_template(name, kube_version).await;
        if added.is_err() {
            self.ledger.borrow_mut().templates.pop();
        }
        Ok(added?)
    }

    pub async fn set_outage(&self, down: bool) -> crate::conformance::Hook<()> {
        self.ledger.borrow_mut().outage = true;
        let outcome = self.options.hooks.set_outage(down).await;
        self.ledger.borrow_mut().outage = down == outcome.is_ok();
        outcome
    }

    /// Removes what the last rule made.
    pub async fn tidy(&self) {
        let shared = self.owner("shared");
        self.remove(|owner, failure| *owner != shared && failure.is_none())
            .await;
    }

    /// Removes everything, tries once more what would not go, and logs out.
    pub async fn finish(&self) {
        self.remove(|_, _| true).await;
        self.driver.close().await;
    }

    async fn remove(&self, chosen: impl Fn(&Owner, &Option<String>) -> bool) {
        if self.ledger.borrow().outage {
            // If the outage stays, the VMs below stay too, and are reported.
            let _ = self.set_outage(false).await;
        }
        let (vms, templates) = {
            let ledger = self.ledger.borrow();
            (ledger.vms.clone(), ledger.templates.clone())
        };
        let removals = vms
            .iter()
            .filter(|(owner, failure)| chosen(owner, failure))
            .map(|(owner, _)| async move {
                let removal = AssertUnwindSafe(self.remove_vm(owner)).catch_unwind().await;
                let removal =
                    removal.unwrap_or_else(|_| Err(Halt::Failed("the driver panicked".into())));
                settle(&mut self.ledger.borrow_mut().vms, owner, removal);
            });
        join_all(removals).await;
        let images = self.ledger.borrow().images.clone();
        for (owner, _) in &images {
            let removal = self
                .delete_image(owner, Scope::All)
                .await
                .map_err(Halt::from);
            settle(&mut self.ledger.borrow_mut().images, owner, removal);
        }
        for (name, _) in &templates {
            let copies = templates.iter().filter(|(other, _)| other == name).count();
            let removal = self.remove_template(name, copies).await;
            settle(&mut self.ledger.borrow_mut().templates, name, removal);
        }
    }

    async fn remove_vm(&self, owner: &Owner) -> Check {
        self.delete(owner).await?;
        let shared = self.owner("shared");
        if owner.name == shared.name && *owner != shared {
            // The platform's list has only names, and this one is the shared VM's too.
            super::require!(
                self.find(owner).await?.is_none(),
                "find shows it after delete answered Gone"
            );
            return Ok(());
        }
        self.has_none(owner, "after delete answered Gone").await
    }

    async fn remove_template(&self, name: &str, copies: usize) -> Check {
        for _ in 0..copies {
            if self
                .templates()
                .await?
                .iter()
                .any(|template| template.name == name)
            {
                self.options.hooks.remove_template(name).await?;
            }
        }
        Ok(())
    }

    pub fn leftovers(&self) -> Vec<Leftover> {
        let ledger = self.ledger.borrow();
        let vms = ledger
            .vms
            .iter()
            .map(|(owner, failure)| ("VM", &owner.name, failure));
        let templates = ledger
            .templates
            .iter()
            .map(|(name, failure)| ("template", name, failure));
        let leftover = |(kind, name, failure): (_, &String, &Option<String>)| Leftover {
            kind,
            name: name.clone(),
            reason: failure.as_deref().unwrap_or(NOT_TRIED).into(),
        };
        let images = ledger
            .images
            .iter()
            .map(|(owner, failure)| ("image", &owner.name, failure));
        vms.chain(templates).chain(images).map(leftover).collect()
    }
}
