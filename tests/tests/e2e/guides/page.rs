//! What a guide asks its reader to do. A `console` block holds commands, each after `$ ` and above what it prints. A
//! `yaml` block whose first line is `# NAME.yaml` is a file to save. Other blocks are not run.

pub enum Action {
    Save { name: String, content: String },
    Run { command: String, shown: String },
}

pub fn actions(markdown: &str) -> Vec<Action> {
    let blocks = markdown.split("\n```").skip(1).step_by(2);
    let mut actions = Vec::new();
    for (language, body) in blocks.filter_map(|block| block.split_once('\n')) {
        match language {
            "console" => actions.extend(commands(body)),
            "yaml" => actions.extend(file(body)),
            _ => {}
        }
    }
    actions
}

fn file(block: &str) -> Option<Action> {
    let name = block.lines().next()?.strip_prefix("# ")?;
    name.ends_with(".yaml").then(|| Action::Save {
        name: name.into(),
        content: format!("{block}\n"),
    })
}

fn commands(block: &str) -> Vec<Action> {
    let block = block.strip_prefix("$ ");
    let block = block.expect("a console block starts with a command");
    block.split("\n$ ").map(command).collect()
}

/// A command goes on after a backslash, and to the end of a here-document.
fn command(text: &str) -> Action {
    let lines: Vec<_> = text.lines().collect();
    let last = match lines[0].contains("<<EOF") {
        true => lines.iter().position(|line| *line == "EOF"),
        false => lines.iter().position(|line| !line.ends_with('\\')),
    };
    let (command, shown) = lines.split_at(last.expect("the command ends") + 1);
    Action::Run {
        command: command.join("\n"),
        shown: shown.join("\n"),
    }
}
