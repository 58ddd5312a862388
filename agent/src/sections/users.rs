//! Local accounts and their SSH keys.

mod keys;

use refit_crds::node::User;

use crate::{
    change::Impact,
    host::Kind,
    problem::{Result, failed, missing},
    survey::Survey,
};

/// What `useradd` copies into a new home.
const SKELETON: &str = "/etc/skel";

/// The fields of each line of /etc/passwd or /etc/group.
async fn records(survey: &Survey<'_>, table: &str) -> Result<Vec<Vec<String>>> {
    let text = survey.text(table).await?;
    let records = text
        .lines()
        .map(|line| Vec::from_iter(line.split(':').map(String::from)));
    Ok(records.filter(|fields| fields.len() >= 3).collect())
}

async fn record(survey: &Survey<'_>, table: &str, name: &str) -> Result<Option<Vec<String>>> {
    let mut records = records(survey, table).await?.into_iter();
    Ok(records.find(|fields| fields[0] == name))
}

/// None for an account that has no folder of its own.
fn home_of(account: &[String]) -> Option<&str> {
    let home = account.get(5)?.trim_end_matches('/');
    home.starts_with('/').then_some(home)
}

pub async fn has_group(survey: &Survey<'_>, name: &str) -> Result<bool> {
    Ok(record(survey, "/etc/group", name).await?.is_some())
}

/// The number of a user or a group that is given by name or by number.
pub async fn id(survey: &Survey<'_>, table: &str, name: &str) -> Result<u32> {
    let number = record(survey, table, name)
        .await?
        .map_or(name.into(), |fields| fields[2].clone());
    number
        .parse()
        .or_else(|_| missing(format!("{table} has no {name}")))
}

pub async fn survey(survey: &mut Survey<'_>, user: &User) -> Result {
    let User {
        username: name,
        group,
        shell,
        homedir,
        ..
    } = user;
    let sshkeys = user.sshkeys.as_deref().unwrap_or_default();
    if user.state.is_absent() {
        return remove(survey, name).await;
    }
    if sshkeys.iter().any(|key| keys::is_mark(key)) {
        return failed("one of the keys is not a key");
    }
    let account = record(survey, "/etc/passwd", name).await?;
    let home = account.as_deref().and_then(home_of);
    // First, so that a failing command cannot keep a key alive.
    if let Some(home) = home.filter(|_| user.sshkeys == Some(Vec::new())) {
        keys::revoke(survey, home).await?;
    }
    let gid = record(survey, "/etc/group", group)
        .await?
        .map(|fields| fields[2].clone());
    if gid.is_none() {
        survey.run(format!("create the group {group}"), &["groupadd", group]);
    }
    let field = |index: usize| account.as_ref().and_then(|fields| fields.get(index));
    let mut options: Vec<&str> = Vec::new();
    if gid.is_none() || field(3) != gid.as_ref() {
        options.extend(["--gid", group.as_str()]);
    }
    let home_option = if account.is_some() {
        "--home"
    } else {
        "--home-dir"
    };
    for (index, option, wanted) in [(5, home_option, homedir), (6, "--shell", shell)] {
        if !wanted.is_empty() && field(index) != Some(wanted) {
            options.extend([option, wanted.as_str()]);
        }
    }
    if account.is_none() {
        let home = if homedir.is_empty() && sshkeys.is_empty() {
            "--no-create-home"
        } else {
            "--create-home"
        };
        survey.run(
            format!("create the user {name}"),
            &[&["useradd", home], &options[..], &[name.as_str()]].concat(),
        );
    } else if !options.is_empty() {
        survey.run(
            format!("change the user {name}"),
            &[&["usermod"], &options[..], &[name.as_str()]].concat(),
        );
    }
    match home {
        _ if sshkeys.is_empty() => Ok(()),
        _ if !options.is_empty() => missing("the keys are written once the account is ready"),
        None => failed(format!("{name} has no home folder of its own")),
        Some(home) => {
            let uid = id(survey, "/etc/passwd", name).await?;
            let gid = id(survey, "/etc/group", group).await?;
            keys::authorize(survey, home, sshkeys, (uid, gid)).await
        }
    }
}

/// `userdel --remove` would take the user's own files along, so the home goes only if it holds none.
async fn remove(survey: &mut Survey<'_>, name: &str) -> Result {
    let Some(account) = record(survey, "/etc/passwd", name).await? else {
        return remove_idle_groups(survey).await;
    };
    if account[2] == "0" {
        return failed(format!(
            "{name} is root under another name; remove it by hand"
        ));
    }
    if let Some(home) = home_of(&account) {
        // The account goes even if its user has tampered with the file. It then lets nobody in.
        if let Err(problem) = keys::revoke(survey, home).await {
            survey.warn(problem);
        }
        if survey.journal.ledger.made.contains(home) {
            remove_skeleton(survey, home).await?;
            survey.prune(home).await?;
        }
    }
    survey.run(format!("remove the user {name}"), &["userdel", name]);
    Ok(())
}

/// Removes the files that are still as `useradd` copied them.
async fn remove_skeleton(survey: &mut Survey<'_>, home: &str) -> Result {
    for original in survey.list(SKELETON).await? {
        let copy = original.replacen(SKELETON, home, 1);
        let is_file =
            matches!(survey.inspect(&copy).await, Ok(Some(entry)) if entry.kind == Kind::File);
        let both = (survey.read(&original).await, survey.read(&copy).await);
        if is_file && matches!(both, (Ok(original), Ok(copy)) if original == copy) {
            survey.remove(&copy, &Impact::default()).await?;
        }
    }
    Ok(())
}

/// Removes the groups that the agent created, once no account and no item uses them.
async fn remove_idle_groups(survey: &mut Survey<'_>) -> Result {
    let (accounts, config) = (records(survey, "/etc/passwd").await?, survey.config);
    for group in records(survey, "/etc/group").await? {
        let (name, gid) = (&group[0], &group[2]);
        let is_used = accounts.iter().any(|account| account.get(3) == Some(gid))
            || group.get(3).is_some_and(|members| !members.is_empty())
            || config.users.iter().any(|user| user.group == *name)
            || config
                .files
                .iter()
                .any(|file| file.group.as_ref() == Some(name));
        if !is_used && survey.journal.ledger.groups.contains(name) {
            survey.run(format!("remove the group {name}"), &["groupdel", name]);
        }
    }
    Ok(())
}

/// The group, and the home, that the commands for this user would create.
pub async fn about_to_make(
    survey: &Survey<'_>,
    name: &str,
) -> Result<(Option<String>, Option<String>)> {
    let mut users = survey.config.users.iter();
    let Some(user) = users.find(|user| user.username == name && user.state.is_present()) else {
        return Ok((None, None));
    };
    let home = match user.homedir.trim_end_matches('/') {
        "" => format!("/home/{name}"),
        home => home.into(),
    };
    let is_new_group = !has_group(survey, &user.group).await?;
    let is_new_user = record(survey, "/etc/passwd", name).await?.is_none();
    Ok((
        is_new_group.then(|| user.group.clone()),
        is_new_user.then_some(home),
    ))
}

/// The keys that an item once gave and none lists now.
pub async fn left_behind(survey: &Survey<'_>) -> Result<Vec<String>> {
    let mut settings = Vec::new();
    for account in records(survey, "/etc/passwd").await? {
        let name = &account[0];
        let lists_keys =
            |user: &User| user.username == *name && user.sshkeys.iter().flatten().count() > 0;
        if let Some(home) = home_of(&account)
            && !survey.config.users.iter().any(lists_keys)
            && keys::has_block(survey, home).await.unwrap_or(false)
        {
            settings.push(format!("users[{name}].sshkeys"));
        }
    }
    Ok(settings)
}
