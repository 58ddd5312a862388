//! A part of the POSIX shell: quoting, variables, lists, pipes and output redirection. The rest is a syntax error.

use std::{collections::BTreeMap, iter::Peekable, str::Chars};

use refit_agent::host::{Attributes, Output};

use super::{Machine, fail, say, tools};

pub type Variables = BTreeMap<String, String>;

enum Piece {
    Text(String),
    Variable(String),
}

enum Token {
    Word(Vec<Piece>),
    Operator(&'static str),
}

pub fn run(machine: &mut Machine, script: &str) -> Output {
    source(machine, script, &mut Variables::new())
}

pub fn source(machine: &mut Machine, script: &str, variables: &mut Variables) -> Output {
    let Some(tokens) = tokenize(script) else {
        return fail(2, "sh: Syntax error");
    };
    let (mut all, mut skipping) = (Output::default(), false);
    for part in tokens.split_inclusive(|token| matches!(token, Token::Operator(";" | "&&" | "||")))
    {
        let (pipeline, next) = match part.split_last() {
            Some((Token::Operator(next), pipeline)) => (pipeline, *next),
            _ => (part, ";"),
        };
        if !skipping && !pipeline.is_empty() {
            let mut piped = String::new();
            for command in pipeline.split(|token| matches!(token, Token::Operator("|"))) {
                let (words, target) = expand(command, variables);
                if words.first().is_some_and(|word| word == "exit") {
                    all.code = words
                        .get(1)
                        .and_then(|code| code.parse().ok())
                        .unwrap_or(all.code);
                    return all;
                }
                let output = redirect(simple(machine, &words, &piped, variables), target, machine);
                (piped, all.code) = (output.stdout, output.code);
                all.stderr += &output.stderr;
            }
            all.stdout += &piped;
        }
        skipping = (next == "&&" && all.code != 0) || (next == "||" && all.code == 0);
    }
    all
}

fn simple(
    machine: &mut Machine,
    words: &[String],
    input: &str,
    variables: &mut Variables,
) -> Output {
    let mut words: Vec<&str> = words
        .iter()
        .map(String::as_str)
        .skip_while(|word| *word == "export")
        .collect();
    while let Some((name, value)) = words.first().and_then(|word| word.split_once('='))
        && name.chars().all(is_name)
    {
        variables.insert(name.into(), value.into());
        words.remove(0);
    }
    match words[..] {
        [] => say(""),
        ["unset", name] => {
            variables.remove(name);
            say("")
        }
        _ => tools::run(machine, &words, input),
    }
}

fn redirect(mut output: Output, target: Option<(&str, String)>, machine: &mut Machine) -> Output {
    let Some((operator, path)) = target else {
        return output;
    };
    let written = std::mem::take(&mut output.stdout);
    let kept = machine
        .files
        .text(&path)
        .filter(|_| operator == ">>")
        .unwrap_or_default();
    let attributes = machine
        .files
        .inspect(&path)
        .ok()
        .flatten()
        .map_or(Attributes::FILE, |entry| entry.attributes);
    if path != "/dev/null"
        && machine
            .files
            .write(&path, (kept + &written).as_bytes(), attributes)
            .is_err()
    {
        return fail(2, format!("sh: cannot create {path}"));
    }
    output
}

fn expand(
    command: &[Token],
    variables: &Variables,
) -> (Vec<String>, Option<(&'static str, String)>) {
    let (mut words, mut operator, mut target) = (Vec::new(), None, None);
    for token in command {
        match token {
            Token::Operator(found) => operator = Some(*found),
            Token::Word(pieces) => {
                let texts = pieces.iter().map(|piece| match piece {
                    Piece::Text(text) => text.as_str(),
                    Piece::Variable(name) => variables.get(name).map_or("", String::as_str),
                });
                match operator.take() {
                    Some(operator) => target = Some((operator, texts.collect())),
                    None => words.push(texts.collect()),
                }
            }
        }
    }
    (words, target)
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn tokenize(script: &str) -> Option<Vec<Token>> {
    let (mut tokens, mut rest) = (Vec::new(), script.chars().peekable());
    while let Some(&first) = rest.peek() {
        if !" \t\n;&|>#".contains(first) {
            tokens.push(Token::Word(word(&mut rest)?));
            continue;
        }
        rest.next();
        let doubled = "&|>".contains(first) && rest.next_if_eq(&first).is_some();
        tokens.extend(match (first, doubled) {
            ('#', _) => rest
                .find(|character| *character == '\n')
                .map(|_| Token::Operator(";")),
            ('\n' | ';', _) => Some(Token::Operator(";")),
            ('&', true) => Some(Token::Operator("&&")),
            ('&', false) => return None,
            ('|', _) => Some(Token::Operator(if doubled { "||" } else { "|" })),
            ('>', _) => Some(Token::Operator(if doubled { ">>" } else { ">" })),
            _ => None,
        });
    }
    Some(tokens)
}

fn word(rest: &mut Peekable<Chars>) -> Option<Vec<Piece>> {
    let (mut pieces, mut quote) = (Vec::new(), None);
    while let Some(character) = rest.next_if(|next| quote.is_some() || !" \t\n;&|>".contains(*next))
    {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => pieces.push(Piece::Text(character.into())),
            (_, '\\') => {
                let escaped = rest.next_if(|next| quote.is_none() || "$`\"\\".contains(*next));
                pieces.push(Piece::Text(escaped.unwrap_or('\\').into()));
            }
            (_, '$') => {
                let braced = rest.next_if_eq(&'{').is_some();
                let name: String =
                    std::iter::from_fn(|| rest.next_if(|next| is_name(*next))).collect();
                if name.is_empty() || (braced && rest.next()? != '}') {
                    return None;
                }
                pieces.push(Piece::Variable(name));
            }
            (_, '`') | (None, '(' | ')' | '<' | '*' | '?') => return None,
            _ => pieces.push(Piece::Text(character.into())),
        }
    }
    quote.is_none().then_some(pieces)
}
