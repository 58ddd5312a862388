//! Local accounts and their SSH keys.

use refit_crds::node::User;

use crate::{
    change::Impact,
    host::Attributes,
    lines,
    problem::{Result, failed, missing},
    survey::Survey,
};

const KEYS_BEGIN: &str = "# Refit manages the keys from here";
const KEYS_END: &str = "# Refit manages the keys up to here";

/// The fields of `name`'s line in /etc/passwd or /etc/group.
async fn record(survey: &Survey<'_>, table: &str, name: &str) -> Result<Option<Vec<String>>> {
    let text = survey.text(table).await?;
    let mut records = text
        .lines()
        .map(|line| line.split(':').map(String::from).collect::<Vec<_>>());
    Ok(records.find(|fields| fields[0] == name && fields.len() >= 3))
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
    if sshkeys
        .iter()
        .any(|key| [KEYS_BEGIN, KEYS_END].contains(&key.as_str()))
    {
        return failed("one of the keys is not a key");
    }
    let gid = record(survey, "/etc/group", group)
        .await?
        .map(|fields| fields[2].clone());
    if gid.is_none() {
        survey.run(format!("create the group {group}"), &["groupadd", group]);
    }
    let account = record(survey, "/etc/passwd", name).await?;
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
    match field(5).filter(|_| options.is_empty()) {
        _ if sshkeys.is_empty() => Ok(()),
        Some(home) => authorize(survey, user, home.trim_end_matches('/')).await,
        None => missing("the keys are written once the account is ready"),
    }
}

/// Keys outside the marked block are someone else's, and stay.
async fn authorize(survey: &mut Survey<'_>, user: &User, home: &str) -> Result {
    let (uid, gid) = (
        id(survey, "/etc/passwd", &user.username).await?,
        id(survey, "/etc/group", &user.group).await?,
    );
    if !home.starts_with('/') {
        return failed(format!("{} has no home folder of its own", user.username));
    }
    for folder in [home.into(), format!("{home}/.ssh")] {
        if folder != home || !survey.exists(home).await? {
            survey
                .folder(
                    &folder,
                    Attributes {
                        mode: 0o700,
                        uid,
                        gid,
                    },
                )
                .await?;
        }
    }
    let path = format!("{home}/.ssh/authorized_keys");
    let text = survey.text(&path).await?;
    let before = text.lines().take_while(|line| *line != KEYS_BEGIN);
    let after = text
        .lines()
        .skip_while(|line| *line != KEYS_BEGIN)
        .skip_while(|line| *line != KEYS_END)
        .skip(1);
    let block = [KEYS_BEGIN]
        .into_iter()
        .chain(user.sshkeys.iter().flatten().map(String::as_str))
        .chain([KEYS_END]);
    let text = lines(before.chain(block).chain(after));
    let public = Impact {
        shown: Some(true),
        ..Impact::default()
    };
    survey
        .write(
            &path,
            text.as_bytes(),
            Attributes {
                mode: 0o600,
                uid,
                gid,
            },
            &public,
        )
        .await
        .map(drop)
}
