//! Machines that their provider would refuse. Found later, the refusal would be held against the image.

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    infrastructure::{RefitMachineSpec, RefitMachineTemplate},
    parse::parse,
    wording::text,
};

use crate::{
    cluster::Input,
    path::{NewTemplate, PlannedStep},
    placement::{self, Wish},
};

pub fn check(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let replacing = steps.iter().filter(|step| !step.in_place);
    replacing.filter_map(|step| refusal(input, step)).collect()
}

fn refusal(input: Input, step: &PlannedStep) -> Option<Finding> {
    let NewTemplate::Copy(spec) = &step.template else {
        return None;
    };
    // Files need not say which namespace is whose.
    if !input.snapshot.is_live() || !step.group.template.is::<RefitMachineTemplate>() {
        return None;
    }
    let machine: RefitMachineSpec = parse(&spec["template"]["spec"]).ok()?;
    let wish = Wish {
        namespace: &input.upgrade.namespace()?,
        options: &machine.options,
        networks: &machine.networks,
        domain: None,
    };
    let refusal = placement::check(input.provider()?, wish).err()?;
    let group = &step.group.name;
    let message = text!(
        "in the machine template of {group}, {cause}",
        group,
        cause = refusal.message_text()
    );
    Some(Finding {
        subject: group.clone(),
        ..refusal.with_message(message)
    })
}
