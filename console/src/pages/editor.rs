//! Creating and editing an item. Nothing is stored that the user has not seen checked.

use askama::Template;
use axum::{Form, http::StatusCode, response::Response};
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
use serde_json::{Value, json};

use super::items::Inside;
use crate::{
    change::{self, Hold},
    item::{
        draft::{self, Draft},
        fields::Fields,
        merge::{Clash, Edits, merge},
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

/// The item as it was when editing began. The form carries it along.
#[derive(Default)]
struct Origin {
    stamp: String,
    /// Without its secret values.
    item: Value,
}

/// What the page says of the form that was sent.
#[derive(Default)]
struct Answer {
    is_posted: bool,
    is_restored: bool,
    check: Option<Check>,
    /// The path of the control that gets the keyboard.
    focus: Option<String>,
    /// Present if someone else's changes have been brought into the draft.
    clashes: Option<Vec<Clash>>,
}

#[derive(Template)]
#[template(path = "editor.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    hold: Hold,
    draft: &'a Draft,
    widgets: Widgets,
    base: &'a Value,
    answer: Answer,
    nodes: Vec<(&'a String, Standing, String)>,
}

struct Editor {
    visit: Visit,
    place: Place,
    objects: Objects,
    inside: Inside,
    stored: Option<NodeConfigItem>,
    origin: Origin,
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
        let origin = stored.as_ref().map(|item| Origin {
            stamp: change::stamp(&item.metadata),
            item: draft::shown(item),
        });
        Ok(Self {
            visit,
            place,
            objects,
            inside,
            stored,
            origin: origin.unwrap_or_default(),
        })
    }

    /// Brings into the draft what someone else has saved meanwhile. It fails if the user has to decide something.
    fn catch_up(&mut self, present: Origin, draft: &mut Draft, answer: &mut Answer) -> Result<()> {
        let mine = draft.manifest()?;
        let origin = std::mem::replace(&mut self.origin, present);
        if self.stored.is_none() {
            let text =
                say("Someone has deleted this item. If you save yours, it is created again.");
            return Err(Problem::new(StatusCode::CONFLICT, text));
        }
        let (merged, clashes) = merge(Edits {
            base: &origin.item,
            mine: &mine,
            theirs: &self.origin.item,
        });
        *draft = match draft {
            Draft::Form { .. } => Draft::form_of(&merged),
            Draft::Yaml(_) => Draft::Yaml(change::yaml(&merged)),
        };
        match answer.clashes.insert(clashes).is_empty() {
            true => Ok(()),
            false => Err(Problem::stale()),
        }
    }

    fn render(&self, draft: &Draft, answer: Answer) -> Result<Response> {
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
                stamp: self.origin.stamp.clone(),
                git_tool: stored.and_then(|it| git_tool(&it.metadata)),
                ..Hold::default()
            },
            draft,
            widgets: if let Draft::Form { fields, .. } = draft {
                Widgets::of(ui, fields, answer.focus.as_deref())
            } else {
                Widgets::default()
            },
            base: &self.origin.item,
            answer,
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
                    &self.origin.stamp,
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

    async fn save(&self, draft: &Draft) -> Result<()> {
        self.write(&draft.item(self.stored.as_ref())?, false).await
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
    let name = &editor.place.part;
    if editor.stored.is_none() && !name.is_empty() {
        let text = editor.visit.ui.with("There is no item {}.", name);
        return Err(Problem::missing(text));
    }
    editor.render(&Draft::form_of(&editor.origin.item), Answer::default())
}

pub async fn submit(
    visit: Visit,
    place: Place,
    Form(form): Form<Vec<(String, String)>>,
) -> Result<Response> {
    let fields = Fields(form.into_iter().collect());
    let [action, checked] = ["action", "checked"].map(|name| fields.text(name).to_owned());
    let (verb, path) = action.split_once(' ').unwrap_or((&action, ""));
    let origin = Origin {
        stamp: fields.text("seen").into(),
        item: serde_json::from_str(fields.text("base")).unwrap_or_default(),
    };
    let (mut editor, mut draft) = (Editor::open(visit, place).await?, Draft::posted(fields)?);
    let is_stale = origin.stamp != editor.origin.stamp;
    let present = std::mem::replace(&mut editor.origin, origin);
    let is_checked = draft
        .manifest()
        .is_ok_and(|manifest| short_digest(&manifest) == checked);

    let mut answer = Answer {
        is_posted: true,
        is_restored: verb == "restore",
        ..Answer::default()
    };
    let outcome = match (verb, &mut draft) {
        ("restore", _) => Ok(()),
        ("add", Draft::Form { fields, .. }) => {
            answer.focus = Some(fields.add_row(path));
            Ok(())
        }
        ("remove", Draft::Form { fields, .. }) => {
            answer.focus = Some(fields.remove_row(path));
            Ok(())
        }
        ("switch", draft) => draft.switched().map(|other| *draft = other),
        ("delete", _) if is_stale => {
            let caught_up = editor.catch_up(present, &mut draft, &mut answer);
            caught_up.and(Err(Problem::stale()))
        }
        (_, draft) if is_stale => match editor.catch_up(present, draft, &mut answer) {
            Ok(()) => editor.check(draft).await.map(|it| answer.check = Some(it)),
            refusal => refusal,
        },
        ("save" | "delete", draft) if is_checked || verb == "delete" => {
            let outcome = match verb {
                "save" => editor.save(draft).await,
                _ => editor.delete().await,
            };
            let list = format!("{}/items", editor.place.cluster_url());
            let next = editor.visit.ui.conclude(outcome, &list);
            return next.map_or_else(|| editor.render(draft, answer), Ok);
        }
        (_, draft) => editor.check(draft).await.map(|it| answer.check = Some(it)),
    };
    editor.visit.ui.refusal = outcome.err();
    editor.render(&draft, answer)
}
