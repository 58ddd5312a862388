//! An owned XML tree, for requests and replies alike: vSphere takes a changed device back whole.

use std::fmt::{self, Display};

use quick_xml::escape::escape;

use crate::{Error, ErrorKind, Result};

pub const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// Names a managed object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ref {
    pub kind: String,
    pub value: String,
}

impl Ref {
    pub fn new(kind: &str, value: &str) -> Self {
        Self {
            kind: kind.into(),
            value: value.into(),
        }
    }

    pub fn named(&self, name: &str) -> Element {
        Element {
            ref_kind: Some(self.kind.clone()),
            ..Element::leaf(name, &self.value)
        }
    }
}

/// Children keep their order, which must be the schema's. There is no `Debug`: it may hold secrets.
#[derive(Clone, Default)]
pub struct Element {
    pub name: String,
    /// The `xsi:type`, or empty.
    pub schema_type: String,
    ref_kind: Option<String>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn leaf(name: &str, value: impl Display) -> Self {
        Self {
            text: value.to_string(),
            ..Self::new(name)
        }
    }

    pub fn typed(self, schema_type: &str) -> Self {
        Self {
            schema_type: schema_type.into(),
            ..self
        }
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self.clone()
        }
    }

    pub fn child(self, child: Element) -> Self {
        self.extended([child])
    }

    pub fn extended(mut self, children: impl IntoIterator<Item = Element>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn field(self, name: &str, value: impl Display) -> Self {
        self.child(Self::leaf(name, value))
    }

    pub fn optional(self, name: &str, value: Option<impl Display>) -> Self {
        self.extended(value.map(|value| Self::leaf(name, value)))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first descendant at a path such as `port/switchUuid`.
    pub fn get(&self, path: &str) -> Option<&Element> {
        path.split('/').try_fold(self, |parent, name| {
            parent.children.iter().find(|child| child.name == name)
        })
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.get(path)
            .map(|element| element.text.as_str())
            .filter(|text| !text.is_empty())
    }

    pub fn number_at(&self, path: &str) -> Option<i64> {
        self.text_at(path)?.parse().ok()
    }

    pub fn ref_at(&self, path: &str) -> Option<Ref> {
        self.get(path)?.to_ref()
    }

    pub fn to_ref(&self) -> Option<Ref> {
        Some(Ref::new(self.ref_kind.as_ref()?, &self.text))
    }

    /// The items of the array at `path`, which vSphere leaves out when it is empty.
    pub fn items(&self, path: &str) -> &[Element] {
        self.get(path).map_or(&[], |array| &array.children)
    }

    pub fn required_text(&self, path: &str) -> Result<&str> {
        self.text_at(path).ok_or_else(|| self.lacks(path))
    }

    pub fn required_ref(&self, path: &str) -> Result<Ref> {
        self.ref_at(path).ok_or_else(|| self.lacks(path))
    }

    pub fn lacks(&self, path: &str) -> Error {
        Error::new(
            ErrorKind::UnexpectedReply,
            format!("vCenter's {} has no {path}", self.name),
        )
    }
}

impl From<roxmltree::Node<'_, '_>> for Element {
    fn from(node: roxmltree::Node) -> Self {
        let type_in = |namespace| {
            let mut attributes = node.attributes();
            let found = attributes
                .find(|attribute| attribute.name() == "type" && attribute.namespace() == namespace);
            found.map(|attribute| attribute.value().to_owned())
        };
        let children: Vec<_> = node
            .children()
            .filter(roxmltree::Node::is_element)
            .map(Self::from)
            .collect();
        Self {
            name: node.tag_name().name().into(),
            schema_type: type_in(Some(SCHEMA_INSTANCE)).unwrap_or_default(),
            ref_kind: type_in(None),
            text: node
                .text()
                .filter(|_| children.is_empty())
                .unwrap_or_default()
                .into(),
            children,
        }
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}", self.name)?;
        if let Some(kind) = &self.ref_kind {
            write!(f, r#" type="{}""#, escape(kind))?;
        }
        if !self.schema_type.is_empty() {
            write!(f, r#" xsi:type="{}""#, escape(&self.schema_type))?;
        }
        write!(f, ">{}", escape(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}
