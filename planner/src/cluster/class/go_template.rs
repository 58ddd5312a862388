//! The part of Go's templates that ClusterClasses use. Tenants write classes, so there is no loop and no
//! recursion, and sizes are bounded. What is not understood gives `None`.

use std::{collections::BTreeMap, iter::Peekable, sync::LazyLock, vec::IntoIter};

use regex::Regex;
use serde_json::Value;

use super::functions::{self, SIZE_LIMIT, is_true, show};

const DEPTH_LIMIT: u32 = 16;
const QUOTED: &str = r#""(?:[^"\\]|\\.)*"|`[^`]*`"#;

static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let inside = format!(r#"((?:{QUOTED}|[^"`])*?)"#);
    Regex::new(&format!(
        r"(?s)(?:\s*\{{\{{-\s|\{{\{{){inside}(?:\s-\}}\}}\s*|\}}\}})"
    ))
    .expect("it is valid")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"{QUOTED}|\)[^\s()|]*|[(|]|[^\s()|]+")).expect("it is valid")
});

type Words<'a> = Peekable<IntoIter<&'a str>>;

/// An `if` or a `with` that has not ended.
struct Block {
    is_active: bool,
    /// One of its branches has run, or none may.
    is_decided: bool,
    outer_dot: Value,
}

struct Run<'a> {
    dot: Value,
    variables: BTreeMap<&'a str, Value>,
    blocks: Vec<Block>,
    output: String,
}

pub fn render(source: &str, data: &Value) -> Option<String> {
    let mut run = Run {
        dot: data.clone(),
        variables: BTreeMap::from([("$", data.clone())]),
        blocks: Vec::new(),
        output: String::new(),
    };
    let mut rest = 0;
    for action in ACTION.captures_iter(source) {
        let whole = action.get(0)?;
        run.print(&source[rest..whole.start()])?;
        rest = whole.end();
        let inside = action.get(1)?.as_str();
        if !inside.trim_start().starts_with("/*") {
            run.act(&Vec::from_iter(
                WORD.find_iter(inside).map(|word| word.as_str()),
            ))?;
        }
    }
    run.print(&source[rest..])?;
    (run.blocks.is_empty() && !source[rest..].contains("{{")).then_some(run.output)
}

impl<'a> Run<'a> {
    fn is_active(&self) -> bool {
        self.blocks.iter().all(|block| block.is_active)
    }

    fn print(&mut self, text: &str) -> Option<()> {
        if self.is_active() {
            self.output += text;
        }
        (self.output.len() <= SIZE_LIMIT).then_some(())
    }

    fn act(&mut self, words: &[&'a str]) -> Option<()> {
        match words {
            ["end"] => self.dot = self.blocks.pop()?.outer_dot,
            ["else"] => self.branch(&["true"], false)?,
            ["else", "if", condition @ ..] => self.branch(condition, false)?,
            [keyword @ ("if" | "with" | "range"), condition @ ..] => {
                let is_decided = !self.is_active();
                let is_loop = *keyword == "range" && !is_decided;
                if is_loop || self.blocks.len() > DEPTH_LIMIT as usize {
                    return None;
                }
                self.blocks.push(Block {
                    is_active: false,
                    is_decided,
                    outer_dot: self.dot.clone(),
                });
                self.branch(condition, *keyword == "with")?;
            }
            _ if !self.is_active() => {}
            [name, ":=" | "=", pipeline @ ..] if self.variables.len() < 64 => {
                let value = self.evaluate(pipeline)?;
                self.variables.insert(name, value);
            }
            pipeline => {
                let value = self.evaluate(pipeline)?;
                self.print(&show(&value)?)?;
            }
        }
        Some(())
    }

    fn branch(&mut self, condition: &[&'a str], moves_dot: bool) -> Option<()> {
        let mut block = self.blocks.pop()?;
        self.dot = block.outer_dot.clone();
        block.is_active = false;
        if !block.is_decided {
            let value = self.evaluate(condition)?;
            block.is_active = is_true(&value);
            block.is_decided = block.is_active;
            if moves_dot && block.is_active {
                self.dot = value;
            }
        }
        self.blocks.push(block);
        Some(())
    }

    fn evaluate(&self, words: &[&'a str]) -> Option<Value> {
        let mut words = Vec::from(words).into_iter().peekable();
        let value = self.pipeline(&mut words, 0)?;
        words.next().is_none().then_some(value)
    }

    fn pipeline(&self, words: &mut Words, depth: u32) -> Option<Value> {
        let mut value = self.command(words, None, depth)?;
        while words.next_if_eq(&"|").is_some() {
            value = self.command(words, Some(value), depth)?;
        }
        Some(value)
    }

    fn command(&self, words: &mut Words, piped: Option<Value>, depth: u32) -> Option<Value> {
        let is_function = |word: &&str| {
            word.starts_with(char::is_alphabetic) && !["true", "false"].contains(word)
        };
        let Some(function) = words.next_if(is_function) else {
            return self.operand(words, depth).filter(|_| piped.is_none());
        };
        let mut arguments = Vec::new();
        while words
            .peek()
            .is_some_and(|word| *word != "|" && !word.starts_with(')'))
        {
            arguments.push(
                self.operand(words, depth)
                    .filter(|_| arguments.len() < 32)?,
            );
        }
        arguments.extend(piped);
        functions::call(function, &arguments)
    }

    fn operand(&self, words: &mut Words, depth: u32) -> Option<Value> {
        let word = words.next()?;
        let field = |start: &Value, path: &str| {
            let keys = path.split('.').filter(|key| !key.is_empty());
            Some(keys.fold(start, |value, key| &value[key]).clone())
        };
        match word.chars().next()? {
            '(' if depth < DEPTH_LIMIT => {
                let value = self.pipeline(words, depth + 1)?;
                field(&value, words.next()?.strip_prefix(')')?)
            }
            '.' => field(&self.dot, word),
            '$' => {
                let (name, path) = word.split_once('.').unwrap_or((word, ""));
                field(self.variables.get(name)?, path)
            }
            '`' => Some(word.trim_matches('`').into()),
            _ => serde_json::from_str(word).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_usual_forms_give_what_go_gives() {
        let data = json!({"os": "rocky", "on": false, "v": "v1.34.3+k3s1", "images": {"v1.34.3+k3s1": "b"}});
        let cases = [
            (
                "{{ .os }}{{ if .on }}-x{{ else if .os }}-y{{ else }}-z{{ end }}",
                "rocky-y",
            ),
            ("a \n{{- /* note */ -}}\n b", "ab"),
            (
                r#"{{ .v | trimPrefix "v" | replace "+" "-" }}"#,
                "1.34.3-k3s1",
            ),
            (
                r#"{{ $v := semver .v }}{{ printf "v%d.%d" $v.Major (semver .v).Minor }}"#,
                "v1.34",
            ),
            (
                r#"{{ index .images .v }} {{ index .images "v1" }}"#,
                "b <no value>",
            ),
            (
                r#"{{ semverCompare ">= 1.33.0-0, <1.34.3" .v }} {{ semverCompare ">=v1.34" .v }}"#,
                "false true",
            ),
            (
                r#"{{ with .images }}{{ len . }}{{ $.os }}{{ end }}{{ default "}}" .absent }}"#,
                "1rocky}}",
            ),
            (
                "{{ if .on }}{{ range .x }}{{ unknown }}{{ end }}{{ end }}",
                "",
            ),
        ];
        for (source, expected) in cases {
            assert_eq!(render(source, &data).as_deref(), Some(expected), "{source}");
        }
    }

    #[test]
    fn what_is_unknown_broken_or_boundless_gives_nothing() {
        let doubling = format!(
            r#"{{{{ $a := "aa" }}}}{}"#,
            r#"{{ $a = replace "a" $a $a }}"#.repeat(9)
        );
        let deep = format!("{{{{ {}1{} }}}}", "(".repeat(9999), ")".repeat(9999));
        let cases = [
            "{{ range . }}{{ end }}",
            "{{ now }}",
            "{{ if 1 }}",
            "{{ end }}",
            "{{ .a",
            &doubling,
            &deep,
        ];
        for source in cases {
            assert_eq!(render(source, &json!({})), None, "{source:.40}");
        }
    }
}
