//! What a person asks for through the command line.

use super::World;
use crate::upgrade::request;

impl World {
    /// As `refit approve` does, once the manager has reported.
    pub fn approve(&mut self) {
        self.report();
        let patch = request::approve(&self.upgrade, &[]).unwrap().patch;
        let mut spec = serde_json::json!(self.upgrade.spec);
        for (key, value) in patch.as_object().unwrap() {
            match value.as_object().zip(spec[key].as_object_mut()) {
                Some((added, present)) => present.extend(added.clone()),
                None => spec[key] = value.clone(),
            }
        }
        self.edit(|stored| *stored = serde_json::from_value(spec).unwrap());
    }

    pub fn abort(&mut self) {
        request::abort(&mut self.upgrade);
        self.edit(|_| {});
    }

    pub fn roll_back_last(&mut self) -> Result<(), String> {
        self.report();
        let history = self.snapshot.history.clone().unwrap_or_default();
        request::roll_back(&mut self.upgrade, history, None, true)?;
        self.edit(|_| {});
        Ok(())
    }

    pub fn put_in_git(&mut self) {
        let label = ("kustomize.toolkit.fluxcd.io/name".into(), "fleet".into());
        self.upgrade.metadata.labels = Some([label].into());
    }

    fn report(&mut self) {
        self.upgrade.status = Some(self.status());
    }

    /// Each group as "group version image", by its spec.
    pub fn stated(&self) -> Vec<String> {
        let describe = |group: &crate::cluster::Group| {
            let image = self.image_in(&group.template.name).unwrap();
            format!("{} {} {image}", group.name, group.version)
        };
        self.snapshot.groups().map(describe).collect()
    }
}
