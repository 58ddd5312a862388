//! Creating and editing an item. Nothing is stored that the user has not seen checked.

use askama::Template;
use axum::{Form, response::Response};
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use refit_controllers::runtime::objects::Objects;
use refit_crds::{
    finding::Finding,
    names::{CHANGED_BY_ANNOTATION, CREATED_BY_ANNOTATION},
    node::{NodeConfigItem, REDACTED},
};
use refit_planner::upgrade::request::difference;
use refit_planner::{
    digest::short_digest,
    findings::Code,
    node::{
        forecast::{Items, NodeChange, Preview, preview},
        merge::selects,
        secrets::{self, Secrets},
        standing::{self, Standing},
    },
    ownership::git_tool,
};
use serde_json::json;

use super::items::Inside;
use crate::{
    change::{self, Hold},
    item::{
        draft::{self, Draft},
        fields::Fields,
        widgets::{Widget, Widgets},
    },
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit, user_name},
    words::say,
};

struct Check {
    /// Of the draft, so that Save can tell whether it has been edited since.
    digest: String,
    nodes: Vec<NodeChange>,
    findings: Vec<Finding>,
}

#[derive(Template)]
#[template(path = "editor.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    hold: Hold,
    draft: &'a Draft,
    widgets: Widgets,
    check: Option<Check>,
    /// After a stale edit, the item as it now stands.
    newer: Option<String>,
    nodes: Vec<(&'a String, Standing, String)>,
}

struct Editor {
    visit: Visit,
    place: Place,
    objects: Objects,
    inside: Inside,
    stored: Option<NodeConfigItem>,
    /// The stamp of the item when editing began.
    seen: String,
}

impl Editor {
    async fn open(visit: Visit, place: Place) -> Result<Self> {
        let objects = visit.inside(&place).await?;
        let inside = Inside::read(&objects).await?;
        let stored = inside
            .items
            .iter()
            .find(|item| item.name_any() == place.part)
            .cloned();
        let seen = stored
            .as_ref()
            .map(|item| change::stamp(&item.metadata))
            .unwrap_or_default();
        Ok(Self {
            visit,
            place,
            objects,
            inside,
            stored,
            seen,
        })
    }

    fn render(
        &self,
        draft: &Draft,
        check: Option<Check>,
        focus: Option<&str>,
        is_stale: bool,
    ) -> Result<Response> {
        let (ui, stored) = (&self.visit.ui, self.stored.as_ref());
        let nodes = self.inside.nodes.iter().filter_map(|(name, node)| {
            let item = stored.filter(|item| selects(item, &node.labels))?;
            let (standing, cause) = standing::of(item, self.inside.configs.get(name));
            Some((name, standing, cause))
        });
        ui.show(&Page {
            ui,
            place: &self.place,
            hold: Hold {
                stamp: self.seen.clone(),
                git_tool: stored.and_then(|it| git_tool(&it.metadata)),
                read_only: false,
            },
            draft,
            widgets: if let Draft::Form { fields, .. } = draft {
                Widgets::of(ui, fields, focus)
            } else {
                Widgets::default()
            },
            check,
            newer: stored
                .filter(|_| is_stale)
                .map(|item| change::yaml(&draft::shown(item))),
            nodes: nodes.collect(),
        })
    }

    async fn write(&self, item: &NodeConfigItem, dry_run: bool) -> Result<()> {
        let (mut wanted, user) = (
            draft::editable(item),
            json!(user_name(&self.visit.client).await?),
        );
        wanted["metadata"]["annotations"][CHANGED_BY_ANNOTATION] = user.clone();
        let outcome = match &self.stored {
            Some(stored) if !dry_run && git_tool(&stored.metadata).is_some() => {
                let text = say(
                    "Git owns this item, so nothing was changed. Put this in its file, keeping each (secret) value.",
                );
                return Err(Problem {
                    text: text.into(),
                    ..change::in_git(&draft::shown(item))
                });
            }
            Some(stored) => {
                let patch = difference(&draft::editable(stored), &wanted);
                change::patch::<NodeConfigItem>(
                    &self.objects,
                    &stored.name_any(),
                    &self.seen,
                    patch,
                    dry_run,
                )
                .await
            }
            None => {
                wanted["metadata"]["annotations"][CREATED_BY_ANNOTATION] = user;
                change::create::<NodeConfigItem>(&self.objects, &wanted, dry_run).await
            }
        };
        outcome.map_err(|mut problem| {
            // An admission webhook may quote what it refuses.
            for value in secrets::values(&item.spec.config)
                .iter()
                .filter(|value| !value.expose().is_empty())
            {
                problem.text = problem.text.replace(value.expose(), REDACTED);
            }
            match problem.status.as_u16() {
                404 => Problem::missing(say(
                    "The cluster has no node agent. Set spec.nodeAgent in its ClusterUpgrade.",
                )),
                _ => problem,
            }
        })
    }

    async fn check(&self, draft: &Draft) -> Result<Check> {
        let item = draft.item(self.stored.as_ref())?;
        self.write(&item, true).await?;
        let secrets = &Secrets::default();
        let [stored, edited] = [&self.inside.items[..], std::slice::from_ref(&item)]
            .map(|items| Items { items, secrets });
        let Preview {
            nodes,
            mut findings,
        } = preview(&self.inside.nodes, stored, edited);
        findings.retain(|finding| finding.code != Code::SecretUnusable.name());
        Ok(Check {
            digest: short_digest(&draft.manifest()?),
            nodes,
            findings,
        })
    }

    async fn delete(&self) -> Result<()> {
        let stored = self
            .stored
            .as_ref()
            .filter(|item| git_tool(&item.metadata).is_none())
            .ok_or_else(Problem::stale)?;
        let preconditions = Some(Preconditions {
            uid: stored.uid(),
            resource_version: None,
        });
        let params = DeleteParams {
            preconditions,
            ..DeleteParams::default()
        };
        Ok(self
            .objects
            .api::<NodeConfigItem>()
            .delete(&stored.name_any(), &params)
            .await
            .map(drop)?)
    }
}

pub async fn show(visit: Visit, place: Place) -> Result<Response> {
    let editor = Editor::open(visit, place).await?;
    if editor.stored.is_none() && !editor.place.part.is_empty() {
        return Err(Problem::missing(
            editor
                .visit
                .ui
                .with("There is no item {}.", &editor.place.part),
        ));
    }
    editor.render(
        &Draft::form_of(&editor.stored.as_ref().map(draft::shown).unwrap_or_default()),
        None,
        None,
        false,
    )
}

pub async fn submit(
    visit: Visit,
    place: Place,
    Form(form): Form<Vec<(String, String)>>,
) -> Result<Response> {
    let fields = Fields(form.into_iter().collect());
    let [action, seen, checked] =
        ["action", "seen", "checked"].map(|name| fields.text(name).to_owned());
    let (mut editor, mut draft) = (Editor::open(visit, place).await?, Draft::posted(fields)?);
    if seen != editor.seen {
        editor.visit.ui.refusal = Some(Problem::stale());
        return editor.render(&draft, None, None, true);
    }
    let is_checked = draft
        .manifest()
        .is_ok_and(|manifest| short_digest(&manifest) == checked);
    let (mut check, mut focus) = (None, None);
    let outcome = match (action.split_once(' ').unwrap_or((&action, "")), &mut draft) {
        (("add", path), Draft::Form { fields, .. }) => {
            focus = Some(fields.add_row(path));
            Ok(())
        }
        (("remove", path), Draft::Form { fields, .. }) => {
            focus = Some(fields.remove_row(path));
            Ok(())
        }
        (("switch", _), draft) => draft.switched().map(|other| *draft = other),
        ((verb @ ("save" | "delete"), _), draft) if is_checked || verb == "delete" => {
            let outcome = match verb {
                "delete" => editor.delete().await,
                _ => {
                    async {
                        editor
                            .write(&draft.item(editor.stored.as_ref())?, false)
                            .await
                    }
                    .await
                }
            };
            let list = format!("{}/items", editor.place.cluster_url());
            return editor
                .visit
                .ui
                .conclude(outcome, &list)
                .map_or_else(|| editor.render(draft, None, None, false), Ok);
        }
        (_, draft) => editor.check(draft).await.map(|found| check = Some(found)),
    };
    editor.visit.ui.refusal = outcome.err();
    editor.render(&draft, check, focus.as_deref(), false)
}
