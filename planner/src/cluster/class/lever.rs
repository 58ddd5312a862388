//! How a group of a topology gets its image. It is found by trying: Refit applies the class's patches with another
//! version or another value, and sees whether the image follows.

use refit_crds::{
    capi::ObjectRef,
    parse::parse,
    provider::ProviderSpec,
    version::Version,
    wording::{Text, phrase, text},
};
use serde_json::{Value, json};

use super::{
    definition::{Class, Member, Section, items, value_of},
    functions::NO_VALUE,
};
use crate::{
    image::{self, Field, TRACER},
    leaves,
};

/// The variable that is taken to name the image where the class does not show which one does.
const USUAL_VARIABLE: &str = "image";
/// The variable that Refit's copy of a class adds.
pub(super) const OWN_VARIABLE: &str = "refitImage";
/// No cluster runs it.
const OTHER_VERSION: &str = "v1.99.98";

/// A variable of a topology, or a field inside one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable {
    pub name: String,
    fields: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lever {
    Variable(Variable),
    /// The class has the image in a template, at this place, and no patch of it. Refit's copy of the class adds one.
    Fixed(String),
    /// The class makes it from the version.
    Derived,
    /// The text completes "the class ...".
    Unknown(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Way {
    pub lever: Lever,
    /// Whether the class puts the version into the bootstrap data of nodes whose image is of no version.
    pub installs_version: bool,
    /// Whether that data follows the version at all.
    pub has_version_in_bootstrap: bool,
}

impl Variable {
    /// From `NAME` or `NAME.FIELD`.
    pub fn at(path: &str) -> Self {
        let mut keys = path.split('.').map(String::from);
        Self {
            name: keys.next().unwrap_or_default(),
            fields: keys.collect(),
        }
    }

    pub fn is_nested(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Its whole value in a list of variables.
    pub fn among<'a>(&self, variables: &'a Value) -> Option<&'a Value> {
        let found = items(variables).find(|it| it["name"] == self.name)?;
        Some(&found["value"])
    }

    pub fn image_in<'a>(&self, value: &'a Value) -> Option<&'a str> {
        self.fields.iter().fold(value, |it, key| &it[key]).as_str()
    }

    /// The whole value with another image.
    pub fn with_image(&self, value: &Value, image: &str) -> Value {
        let mut value = value.clone();
        let mut field = &mut value;
        for key in &self.fields {
            if !field.is_object() {
                *field = json!({});
            }
            field = &mut field[key];
        }
        *field = image.into();
        value
    }
}

impl Lever {
    /// What Refit writes.
    pub fn variable(&self) -> Option<Variable> {
        match self {
            Self::Variable(variable) => Some(variable.clone()),
            Self::Fixed(_) => Some(Variable::at(OWN_VARIABLE)),
            Self::Derived | Self::Unknown(_) => None,
        }
    }
}

/// A member's machines, as the class makes them from some variables.
struct Outcome {
    image: Option<String>,
    /// The image's place in the class's template.
    place: Option<String>,
    /// Whether a patch that Refit could not apply may reach it.
    is_in_doubt: bool,
}

/// A pool's infrastructure is no template, but what one makes.
pub(super) fn instance(reference: &ObjectRef, template: &Value) -> (ObjectRef, Value) {
    let kind = reference.kind.trim_end_matches("Template").into();
    let object = json!({"spec": template["spec"]["template"]["spec"]});
    (
        ObjectRef {
            kind,
            ..reference.clone()
        },
        object,
    )
}

fn outcome(
    class: &Class,
    member: Member,
    provider: &ProviderSpec,
    variables: &Value,
) -> Option<Outcome> {
    let reference: ObjectRef = parse(class.machine_reference(member)).ok()?;
    let rendered = class.render(member, &reference, variables)?;
    let ((reference, object), prefix) = match member.section {
        Section::Pools => (instance(&reference, &rendered.object), "/spec/template"),
        _ => ((reference, rendered.object), ""),
    };
    let field = Field::new(&reference, &object, provider);
    let place = field.place().map(|place| format!("{prefix}{place}"));
    let reaches = |doubt: &String| {
        place
            .as_ref()
            .is_none_or(|it| format!("{it}/").starts_with(&format!("{doubt}/")))
    };
    Some(Outcome {
        image: field.read(),
        is_in_doubt: rendered.doubts.iter().any(reaches),
        place,
    })
}

/// The image that a class which derives it gives for a version, if it gives any.
pub fn derived_image(
    class: &Class,
    member: Member,
    provider: &ProviderSpec,
    version: &Version,
) -> Option<String> {
    let variables = class.variables(member, &version.to_string());
    let found = outcome(class, member, provider, &variables)?;
    found
        .image
        .filter(|image| !image.is_empty() && !image.contains(NO_VALUE))
}

/// `stated` is the ClusterUpgrade's `imageVariable`.
pub fn way_of(
    class: Result<&Class, &str>,
    member: Member,
    provider: &ProviderSpec,
    stated: Option<&str>,
) -> Way {
    let version = member.topology["version"].as_str().unwrap_or_default();
    let tried = class.ok().and_then(|class| {
        let variables = class.variables(member, version);
        Some((
            class,
            outcome(class, member, provider, &variables)?,
            variables,
        ))
    });
    let mut lever = match (stated, &tried) {
        (Some(path), _) => Lever::Variable(Variable::at(path)),
        (None, Some((class, present, variables))) => {
            try_levers(class, member, provider, present, variables)
        }
        (None, None) => {
            let cause = class
                .err()
                .unwrap_or(phrase("its machine template is missing"));
            Lever::Unknown(text!("cannot be read: {cause}", cause = Text::quote(cause)))
        }
    };
    let usual = Variable::at(USUAL_VARIABLE);
    let lists = [
        &member.topology["variables"],
        &member.entry["variables"]["overrides"],
    ];
    let has_usual = lists
        .iter()
        .any(|it| usual.among(it).is_some_and(Value::is_string));
    if matches!(lever, Lever::Unknown(_)) && has_usual {
        lever = Lever::Variable(usual);
    }
    let has_version_in_bootstrap =
        class.is_ok_and(|class| puts_version_in_bootstrap(class, member));
    let present = tried.and_then(|(_, present, _)| present.image);
    let is_of_no_version = present.is_some_and(|it| image::family(&it) == it);
    Way {
        lever,
        installs_version: has_version_in_bootstrap && is_of_no_version,
        has_version_in_bootstrap,
    }
}

fn try_levers(
    class: &Class,
    member: Member,
    provider: &ProviderSpec,
    present: &Outcome,
    variables: &Value,
) -> Lever {
    let image_with = |variables: &Value| outcome(class, member, provider, variables)?.image;
    if image_with(&class.variables(member, OTHER_VERSION)) != present.image {
        return Lever::Derived;
    }
    let traced = |variable: &Variable| {
        let mut variables = variables.clone();
        variables[&variable.name] = variable.with_image(&variables[&variable.name], TRACER);
        image_with(&variables).unwrap_or_default()
    };
    let candidates = candidates(variables, present.image.as_deref().unwrap_or_default());
    let traces: Vec<_> = candidates.into_iter().map(|it| (traced(&it), it)).collect();
    if let Some((_, variable)) = traces.iter().find(|(image, _)| image == TRACER) {
        return Lever::Variable(variable.clone());
    }
    let is_composed = traces.iter().any(|(image, _)| image.contains(TRACER));
    match &present.place {
        _ if present.is_in_doubt => Lever::Unknown(text!("has a patch that Refit cannot follow")),
        _ if is_composed => Lever::Unknown(text!("puts its name together from parts")),
        Some(place) => Lever::Fixed(place.clone()),
        None => Lever::Unknown(text!("has no one field for it")),
    }
}

/// The values that are part of the image, and then the variables that have none yet.
fn candidates(variables: &Value, image: &str) -> Vec<Variable> {
    let texts = leaves::texts(variables).into_iter();
    let parts =
        texts.filter(|(place, text)| image.contains(text) && !place.starts_with("/builtin/"));
    let parts = parts
        .map(|(place, _)| leaves::path(&place))
        .filter(|path| !path.contains('['));
    let all = variables.as_object().into_iter().flatten();
    let unset = all
        .filter(|(_, value)| value.is_null())
        .map(|(name, _)| name.clone());
    parts
        .chain(unset)
        .take(64)
        .map(|path| Variable::at(&path))
        .collect()
}

fn puts_version_in_bootstrap(class: &Class, member: Member) -> bool {
    let Ok(reference) = parse::<ObjectRef>(class.bootstrap_reference(member)) else {
        return false;
    };
    let variables = class.variables(member, OTHER_VERSION);
    let patches = class.patches(member, &reference, &variables).into_iter();
    let mut values = patches.filter_map(|(operation, _)| value_of(operation, &variables));
    values.any(|value| value.to_string().contains(&OTHER_VERSION[1..]))
}
