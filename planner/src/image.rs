//! Where each kind of InfraMachineTemplate names its image. To add a kind, add a row to [`KINDS`].

mod kubevirt;
mod rule;
#[cfg(test)]
mod tests;
mod upstream;

use refit_crds::{
    capi::ObjectRef,
    finding::Finding,
    names::capi::INFRASTRUCTURE_GROUP,
    provider::{ImageValue, ProviderSpec},
};
pub use rule::Image;
use serde_json::Value;

use self::rule::{Refusal, Rule, SideEffects, scalar};
use crate::findings::Code;

struct Kind {
    group: &'static str,
    kind: &'static str,
    rule: Rule,
}

const fn row(kind: &'static str, rule: Rule) -> Kind {
    Kind {
        group: INFRASTRUCTURE_GROUP,
        kind,
        rule,
    }
}

const KINDS: &[Kind] = &[
    row("RefitMachineTemplate", Rule::Name("template")),
    row("OVirtMachineTemplate", Rule::Name("template")),
    row("VSphereMachineTemplate", upstream::VSPHERE),
    Kind {
        group: "vmware.infrastructure.cluster.x-k8s.io",
        kind: "VSphereMachineTemplate",
        rule: Rule::Name("imageName"),
    },
    row("OpenStackMachineTemplate", upstream::OPENSTACK),
    row("VCDMachineTemplate", upstream::CLOUD_DIRECTOR),
    row("YandexMachineTemplate", upstream::YANDEX),
    row("ProxmoxMachineTemplate", upstream::PROXMOX),
    row("KubevirtMachineTemplate", kubevirt::RULE),
];

const MACHINE_SPEC: &str = "/spec/template/spec";

/// The image field of one machine template.
pub struct Field<'a> {
    reference: &'a ObjectRef,
    template: &'a Value,
    provider: &'a ProviderSpec,
}

/// A machine template's `spec` with another image.
#[derive(Clone, Debug)]
pub struct Rotated {
    pub spec: Value,
    pub warnings: Vec<Finding>,
}

enum Place {
    Path {
        pointer: String,
        value: ImageValue,
    },
    Code(
        fn(&Value) -> Option<String>,
        fn(&mut Value, Image, &ProviderSpec) -> Result<SideEffects, Refusal>,
    ),
}

impl<'a> Field<'a> {
    pub fn new(reference: &'a ObjectRef, template: &'a Value, provider: &'a ProviderSpec) -> Self {
        Self {
            reference,
            template,
            provider,
        }
    }

    /// The provider's own `imageFields` come before the table.
    fn place(&self) -> Option<Place> {
        let ObjectRef {
            api_group, kind, ..
        } = self.reference;
        let mut given = self.provider.image_fields.iter();
        if let Some(field) = given.find(|field| {
            field.kind == *kind
                && field
                    .api_group
                    .as_ref()
                    .is_none_or(|group| group == api_group)
        }) {
            let pointer = format!("/{}", field.path.replace(['.', '['], "/").replace(']', ""));
            return Some(Place::Path {
                pointer,
                value: field.value,
            });
        }
        Some(
            match KINDS
                .iter()
                .find(|row| row.kind == kind && row.group == api_group)?
                .rule
            {
                Rule::Name(key) => Place::Path {
                    pointer: format!("{MACHINE_SPEC}/{key}"),
                    value: ImageValue::Name,
                },
                Rule::Code { read, write } => Place::Code(read, write),
            },
        )
    }

    /// The image as the template spells it.
    pub fn read(&self) -> Option<String> {
        match self.place()? {
            Place::Path { pointer, .. } => scalar(self.template.pointer(&pointer)?),
            Place::Code(read, _) => read(self.template.pointer(MACHINE_SPEC)?),
        }
    }

    /// Whether the template already names the image, in whatever spelling.
    pub fn holds(&self, image: Image) -> bool {
        self.read()
            .is_some_and(|current| image.answers_to(&current))
            || self
                .rotate(image)
                .is_ok_and(|rotated| rotated.spec == self.template["spec"])
    }

    pub fn rotate(&self, image: Image) -> Result<Rotated, Finding> {
        let mut copy = serde_json::json!({"spec": self.template["spec"]});
        let ObjectRef { kind, name, .. } = self.reference;
        let outcome = match self.place() {
            None => Err(Refusal::Shape(
                "is of a kind whose image field Refit does not know".into(),
            )),
            Some(Place::Path { pointer, value }) => write_at(&mut copy, &pointer, value, image),
            Some(Place::Code(_, write)) => match copy
                .pointer_mut(MACHINE_SPEC)
                .filter(|spec| spec.is_object())
            {
                Some(spec) => write(spec, image, self.provider),
                None => Err(Refusal::Shape("has no spec.template.spec".into())),
            },
        };
        let warn = |effect| {
            let message = format!("with template {}, {effect}", image.name);
            Code::RotationSideEffect.warning(
                name,
                message,
                "Check that the new nodes will be as you intend.",
            )
        };
        match outcome {
            Ok(effects) => Ok(Rotated {
                spec: copy["spec"].take(),
                warnings: effects.into_iter().map(warn).collect(),
            }),
            Err(Refusal::NeedsId) => Err(Code::ImageIdUnknown.blocker(
                image.name,
                format!(
                    "{kind} takes an id, and the id of {} is not known",
                    image.name
                ),
                "Give the provider a working login, or put the id in the map.",
            )),
            Err(Refusal::Shape(problem)) => Err(Code::ImageFieldUnknown.blocker(
                name,
                format!("{kind} {name} {problem}"),
                "Give the path of the image field in the provider's spec.imageFields.",
            )),
        }
    }
}

fn write_at(
    template: &mut Value,
    pointer: &str,
    value: ImageValue,
    image: Image,
) -> Result<SideEffects, Refusal> {
    let text = match value {
        ImageValue::Name => image.name,
        ImageValue::Id => image.id(|_| false)?,
    };
    let path = pointer[1..].replace('/', ".");
    match template.pointer_mut(pointer) {
        Some(field @ Value::String(_)) => *field = text.into(),
        Some(field @ Value::Number(_)) => {
            *field = text.parse::<u64>().map_err(|_| Refusal::NeedsId)?.into()
        }
        _ => return Err(Refusal::Shape(format!("has no text or number at {path}"))),
    }
    Ok(Vec::new())
}
