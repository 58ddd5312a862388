//! What vSphere's SOAP adds to XML: references to managed objects, and schema types.

use roxmltree::Node;

use crate::{Result, element::Element};

pub const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const SCHEMA_TYPE: &str = "xsi:type";
const REF_KIND: &str = "type";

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
        Element::leaf(name, &self.value).attr(REF_KIND, &self.kind)
    }
}

/// Leaves out the reply's prefixes, so that a changed device can go back whole in a request's envelope.
pub fn read(node: Node) -> Element {
    let children = node.children().filter(Node::is_element).map(read);
    let mut element = Element::new(node.tag_name().name()).with(children);
    if element.children.is_empty() {
        element.text = node.text().unwrap_or_default().into();
    }
    for attribute in node.attributes().filter(|it| it.name() == "type") {
        element = match attribute.namespace() {
            None => element.attr(REF_KIND, attribute.value()),
            Some(SCHEMA_INSTANCE) => element.typed(attribute.value()),
            Some(_) => element,
        };
    }
    element
}

impl Element {
    pub fn typed(self, schema_type: &str) -> Self {
        if schema_type.is_empty() {
            return self;
        }
        self.attr(SCHEMA_TYPE, schema_type)
    }

    /// The `xsi:type`, or empty.
    pub fn schema_type(&self) -> &str {
        self.get_exact(SCHEMA_TYPE).unwrap_or_default()
    }

    pub fn to_ref(&self) -> Option<Ref> {
        Some(Ref::new(self.get_exact(REF_KIND)?, &self.text))
    }

    pub fn ref_at(&self, path: &str) -> Option<Ref> {
        self.find(path)?.to_ref()
    }

    pub fn required_ref(&self, path: &str) -> Result<Ref> {
        self.ref_at(path).ok_or_else(|| self.lacks(path))
    }

    /// The items of the array at `path`, which vSphere leaves out when it is empty.
    pub fn items(&self, path: &str) -> &[Element] {
        self.find(path).map_or(&[], |array| &array.children)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_goes_back_with_its_types_and_without_the_replys_prefixes() {
        let reply = format!(
            r#"<device xmlns="urn:vim25" xmlns:i="{SCHEMA_INSTANCE}" i:type="VirtualDisk">
                <store i:type="ManagedObjectReference" type="Datastore">a&amp;b</store>
            </device>"#
        );
        let device = read(roxmltree::Document::parse(&reply).unwrap().root_element());
        assert_eq!(device.schema_type(), "VirtualDisk");
        assert_eq!(device.to_ref(), None);
        assert_eq!(device.ref_at("store"), Some(Ref::new("Datastore", "a&b")));
        assert_eq!(
            device.typed("Other").to_string(),
            r#"<device xsi:type="Other"><store xsi:type="ManagedObjectReference" type="Datastore">a&amp;b</store></device>"#
        );
    }
}
