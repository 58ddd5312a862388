//! Where a machine may put its VM. It is made with the platform's login, so the provider's placement and networks bind.
//!
//! A machine may repeat a value of the provider's `config`, or take one of its `allowedOptions`. Where the provider
//! states nothing, only its own namespace may choose.

mod bounds;
#[cfg(test)]
mod tests;

use kube::ResourceExt;
use refit_crds::{
    Settings,
    finding::Finding,
    infrastructure::{FailureDomain, Network},
    provider::InfrastructureProvider,
    wording::{ToText, text},
};
use serde_json::Value;

use self::bounds::{Bound, Bounds};
use crate::findings::Code;

const ANY: &str = "*";

/// What a machine in `namespace` asks for.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    pub namespace: &'a str,
    pub options: &'a Settings,
    pub networks: &'a [Network],
    pub domain: Option<&'a FailureDomain>,
}

/// One choice of a machine: where it is written, the option that it amounts to, and its value.
struct Choice<'a> {
    place: String,
    option: &'a str,
    value: Value,
}

/// Refuses the first choice that the provider does not allow.
pub fn check(provider: &InfrastructureProvider, wish: Wish) -> Result<(), Finding> {
    let Some(bounds) = bounds::of(&provider.spec.type_) else {
        return Ok(());
    };
    let mut options = wish.options.clone();
    options.extend(wish.domain.iter().flat_map(|it| it.options.clone()));
    options.retain(|_, value| is_set(value));

    let is_home = provider.namespace().as_deref() == Some(wish.namespace);
    for choice in choices(bounds, &options, wish) {
        let bound = match bounds.bound(choice.option) {
            Some(bound) => bound,
            None if bounds.binds_every_option => &Bound::UNKNOWN,
            None => continue,
        };
        let config = &provider.spec.config;
        let is_stated = |key: &&str| config.get(*key).is_some_and(is_set);
        let is_open = !bound.values.iter().chain(bound.related).any(is_stated);
        if is_home && is_open && !provider.spec.allowed_options.contains_key(choice.option) {
            continue;
        }
        let allowed = allowed_values(provider, bound, choice.option);
        let is_default = bound.is_flag && is_open && texts(&choice.value) == ["false"];
        if !is_default && !is_among(&choice.value, &allowed, bound.is_list) {
            return Err(refusal(provider, &choice));
        }
    }
    Ok(())
}

/// Drivers take null and an empty text for no value.
fn is_set(value: &Value) -> bool {
    !value.is_null() && value != ""
}

fn choices<'a>(bounds: &Bounds, options: &'a Settings, wish: Wish) -> Vec<Choice<'a>> {
    let own = options.iter().map(|(option, value)| Choice {
        place: format!("options.{option}"),
        option,
        value: value.clone(),
    });
    let names = wish.networks.iter().filter_map(|it| it.name.as_deref());
    let networks = names.map(|name| Choice {
        place: "networks[].name".into(),
        option: bounds.network,
        value: name.into(),
    });
    // Beside the option that it stands for, a failure domain's name is only a label.
    let is_label = bounds.zone != bounds::ZONE && options.contains_key(bounds.zone);
    let zone = wish.domain.filter(|_| !is_label).map(|domain| Choice {
        place: "the failure domain".into(),
        option: bounds.zone,
        value: domain.name.as_str().into(),
    });
    own.chain(networks).chain(zone).collect()
}

fn allowed_values(provider: &InfrastructureProvider, bound: &Bound, option: &str) -> Vec<String> {
    let spec = &provider.spec;
    let stated = bound.values.iter().filter_map(|key| spec.config.get(*key));
    let stated: Vec<_> = stated.filter(|it| is_set(it)).flat_map(texts).collect();
    // A list in the config may be one text with commas.
    let items = stated.iter().flat_map(|text| split(text));
    let granted = spec.allowed_options.get(option).into_iter().flatten();
    items.chain(stated.iter().chain(granted).cloned()).collect()
}

fn is_among(value: &Value, allowed: &[String], is_list: bool) -> bool {
    let mut asked = texts(value);
    if is_list {
        asked = asked.iter().flat_map(|text| split(text)).collect();
    }
    // An empty list would stand in the place of the provider's.
    let is_allowed = !asked.is_empty() && asked.iter().all(|text| allowed.contains(text));
    is_allowed || allowed.iter().any(|text| text == ANY)
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) if ["True", "False"].contains(&text.as_str()) => {
            vec![text.to_lowercase()]
        }
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

fn split(text: &str) -> Vec<String> {
    text.split(',').map(|item| item.trim().into()).collect()
}

fn refusal(provider: &InfrastructureProvider, choice: &Choice) -> Finding {
    let (name, option, place) = (provider.name_any(), choice.option, &choice.place);
    let value = choice.value.to_string();
    let message = text!(
        "{place} is {value}, which provider {name} does not list in spec.allowedOptions.{option}",
        place = format!("{place:.200}"),
        value = format!("{value:.200}"),
        name,
        option = format!("{option:.200}")
    );
    let contact = provider.spec.contact.as_deref();
    let whom = contact.map_or(text!("the platform administrator"), |it| it.to_text());
    let remedy = text!(
        "Leave the choice to the provider, or ask {whom} to allow it.",
        whom
    );
    Code::PlacementNotAllowed.blocker(format!("{option:.200}"), message, remedy)
}
