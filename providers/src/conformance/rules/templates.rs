//! The list of templates, and creating from one that is missing, ambiguous or removed.

use std::collections::HashSet;

use refit_crds::version::Version;

use crate::{
    ErrorKind, Template, VmRequest,
    conformance::trial::{Check, Halt, Trial, require},
    resolve,
};

const VERSION: &str = "v1.33.4";

pub async fn listed(trial: &Trial) -> Check {
    let templates = trial.templates().await?;
    let mut ids = HashSet::new();
    for Template { id, name, .. } in &templates {
        require!(
            !id.is_empty() && !name.is_empty(),
            "a template has the id {id:?} and the name {name:?}"
        );
        require!(ids.insert(id), "two templates have the id {id:?}");
    }
    resolve(&templates, &trial.options.machine.template)?;
    Ok(())
}

pub async fn version(trial: &Trial) -> Check {
    let (stamped, bare) = (trial.name("stamped-v1-30-0"), trial.name("bare-v1-30-0"));
    trial.add_template(&stamped, Some(VERSION)).await?;
    trial.add_template(&bare, None).await?;
    let templates = trial.templates().await?;
    let listed = &resolve(&templates, &stamped)?.kube_version;
    let right = listed.as_ref().is_some_and(|text| {
        VERSION
            .parse()
            .is_ok_and(|due: Version| due.is_reported_as(text))
    });
    require!(
        right,
        "a template whose metadata says {VERSION} is listed with the version {listed:?}"
    );
    let listed = &resolve(&templates, &bare)?.kube_version;
    require!(
        listed.is_none(),
        "a template without metadata is listed with the version {listed:?}"
    );
    Ok(())
}

pub fn request_from(trial: &Trial, label: &str, template: &str) -> VmRequest {
    VmRequest {
        template: template.into(),
        ..trial.request(trial.owner(label))
    }
}

pub async fn missing(trial: &Trial) -> Check {
    let name = trial.name("no-such-template");
    let message = trial
        .is_refused(
            &request_from(trial, "missing", &name),
            ErrorKind::TemplateMissing,
        )
        .await?;
    require!(
        message.contains(&name),
        "the error does not name the template: {message}"
    );
    Ok(())
}

/// A name that several of the platform's templates have.
fn repeated_name(templates: &[Template]) -> Option<String> {
    let mut names = HashSet::new();
    templates
        .iter()
        .find(|template| !names.insert(&template.name))
        .map(|template| template.name.clone())
}

pub async fn ambiguous(trial: &Trial) -> Check {
    let name = match repeated_name(&trial.templates().await?) {
        Some(name) => name,
        None => {
            let name = trial.name("double");
            for _ in 0..2 {
                trial
                    .add_template(&name, Some(VERSION))
                    .await
                    .map_err(|halt| match halt {
                        Halt::NotRun(reason) => {
                            Halt::NotRun(format!("no two templates share a name, and {reason}"))
                        }
                        failed => failed,
                    })?;
            }
            name
        }
    };
    let candidates: Vec<_> = trial
        .templates()
        .await?
        .into_iter()
        .filter(|template| template.name == name)
        .collect();
    require!(
        candidates.len() > 1,
        "two templates are named {name}, and the list has {}",
        candidates.len()
    );
    let message = trial
        .is_refused(
            &request_from(trial, "ambiguous", &name),
            ErrorKind::TemplateAmbiguous,
        )
        .await?;
    // An error has no room for a long list.
    let named = candidates
        .iter()
        .filter(|candidate| message.contains(&candidate.id))
        .count();
    require!(
        named >= 2,
        "the error does not list the candidates' ids: {message}"
    );
    Ok(())
}

pub async fn removed(trial: &Trial) -> Check {
    let name = trial.name("doomed");
    trial.add_template(&name, Some(VERSION)).await?;
    let started = trial.start(request_from(trial, "orphan", &name)).await?;
    trial.options.hooks.remove_template(&name).await?;
    let gone = || async {
        Ok(trial
            .templates()
            .await?
            .iter()
            .all(|template| template.name != name)
            .then_some(()))
    };
    trial
        .wait(&format!("the template {name} to leave the list"), gone)
        .await?;
    trial.create(&trial.driver, &started.request).await?;
    trial
        .has_only(&started, "after its template was removed")
        .await?;
    trial.delete(&started.request.owner).await?;
    trial
        .has_none(&started.request.owner, "after delete answered Gone")
        .await
}
