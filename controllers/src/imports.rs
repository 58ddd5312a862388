//! Checks the imports between a crate's files: they form no cycle, and keep to the direction of its layers.
//!
//! An import is a `use` or a path that leads into another file. A `mod` line is none, and tests are left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, UseTree, visit::Visit};

/// The folders of the workspace's crates that must have no cycle.
const ACYCLIC: &[&str] = &["controllers", "planner"];
/// A file may import from its own layer and from those before it.
const LAYERS: [&str; 5] = ["runtime", "backup", "observe", "reconcilers", "manager"];

type Segments = Vec<String>;
/// By file, the files that it imports from.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The paths that one module mentions.
#[derive(Default)]
struct Module {
    file: String,
    paths: Vec<Segments>,
    /// By the name that a `use` brings in, what it stands for.
    aliases: BTreeMap<String, Segments>,
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Segments) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone());
                }
                return;
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = alias.or(path.last().cloned()).unwrap_or_default();
        self.aliases.insert(alias, path.clone());
        self.paths.push(path);
    }

    /// A single name is a local item, or one that a `use` has accounted for.
    fn add_path(&mut self, path: Segments) {
        if path.len() > 1 {
            self.paths.push(path);
        }
    }

    /// A macro's arguments are not parsed, so its paths are picked from the tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(it) if it.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.add_path(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
        self.add_path(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&item.tree, Segments::new());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|it| it.ident.to_string());
        self.add_path(segments.collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(tokens.clone());
    }
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let mut lists = attributes.iter().flat_map(|it| it.meta.require_list());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// A crate's modules, by their path from its root.
struct Modules(BTreeMap<Segments, Module>);

impl Modules {
    /// `read` gives the text of a file, by its path in `src`.
    fn load(read: &dyn Fn(&str) -> String) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add_file(Segments::new(), "lib.rs", read);
        modules
    }

    fn add_file(&mut self, at: Segments, file: &str, read: &dyn Fn(&str) -> String) {
        let parsed = syn::parse_file(&read(file)).unwrap();
        self.add_items(at, file, &parsed.items, read);
    }

    fn add_items(
        &mut self,
        at: Segments,
        file: &str,
        items: &[Item],
        read: &dyn Fn(&str) -> String,
    ) {
        let mut module = Module {
            file: file.into(),
            ..Module::default()
        };
        for item in items {
            match item {
                Item::Mod(child) if is_for_tests(&child.attrs) => {}
                Item::Mod(child) => {
                    let mut below = at.clone();
                    below.push(child.ident.to_string());
                    let own_file = format!("{}.rs", below.join("/"));
                    match &child.content {
                        Some((_, items)) => self.add_items(below, file, items, read),
                        None => self.add_file(below, &own_file, read),
                    }
                }
                other => module.visit_item(other),
            }
        }
        self.0.insert(at, module);
    }

    /// The innermost module on the path. A path into another crate stays where it starts.
    fn follow(&self, from: &Segments, path: &[String]) -> Segments {
        let mut at = from.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                name => {
                    at.push(name.into());
                    if !self.0.contains_key(&at) {
                        at.pop();
                        break;
                    }
                }
            }
        }
        at
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (at, module) in &self.0 {
            let imported = graph.entry(module.file.clone()).or_default();
            for path in &module.paths {
                let alias = module.aliases.get(&path[0]);
                let expanded = alias.map(|alias| [alias, &path[1..]].concat());
                for path in expanded.iter().chain([path]) {
                    imported.insert(self.0[&self.follow(at, path)].file.clone());
                }
            }
            imported.remove(&module.file);
        }
        graph
    }
}

fn graph_of(folder: &str) -> Graph {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let sources = workspace.join(folder).join("src");
    Modules::load(&|file| fs::read_to_string(sources.join(file)).unwrap()).graph()
}

/// A shortest way from the file back to itself.
fn cycle_through<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        for next in &graph[way[way.len() - 1]] {
            let longer = [&way[..], &[next.as_str()]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                ways.push_back(longer);
            }
        }
    }
    None
}

/// Enough cycles to name every file that is in one.
fn cycles(graph: &Graph) -> Vec<String> {
    let mut named = BTreeSet::new();
    let mut cycles = Vec::new();
    for file in graph.keys() {
        if !named.contains(file.as_str())
            && let Some(cycle) = cycle_through(graph, file)
        {
            cycles.push(cycle.join(" -> "));
            named.extend(cycle);
        }
    }
    cycles
}

/// `lib.rs` counts as the lowest, so that it cannot re-export a higher layer to a lower one.
fn layer(file: &str) -> usize {
    let top = file.split(['/', '.']).next().unwrap_or_default();
    let position = LAYERS.iter().position(|layer| *layer == top);
    assert!(position.is_some() || top == "lib", "{file} is in no layer");
    position.unwrap_or(0)
}

fn upward(graph: &Graph) -> Vec<String> {
    let mut found = Vec::new();
    for (file, imported) in graph {
        let own = layer(file);
        let higher = imported.iter().filter(|other| layer(other) > own);
        found.extend(higher.map(|other| format!("{file} -> {other}")));
    }
    found
}

#[test]
fn no_files_import_each_other() {
    for folder in ACYCLIC {
        let found = cycles(&graph_of(folder)).join("\n");
        assert!(found.is_empty(), "cycles in {folder}/src:\n{found}");
    }
}

#[test]
fn the_controllers_import_only_from_lower_layers() {
    let found = upward(&graph_of("controllers")).join("\n");
    assert!(found.is_empty(), "imports that point up:\n{found}");
}

#[test]
fn a_planted_cycle_is_named() {
    let with_queue = |queue: &'static str| {
        let files = BTreeMap::from([
            ("lib.rs", "mod observe; mod runtime;"),
            ("observe.rs", "use crate::runtime::Queue;"),
            ("runtime.rs", "mod queue; pub use queue::Queue;"),
            ("runtime/queue.rs", queue),
        ]);
        Modules::load(&|file| files[file].into()).graph()
    };
    let innocent =
        with_queue("pub(super) struct Queue; #[cfg(test)] mod tests { use crate::observe; }");
    assert!(cycles(&innocent).is_empty());
    assert_eq!(
        cycles(&with_queue("use super::Key;")),
        ["runtime.rs -> runtime/queue.rs -> runtime.rs"]
    );
    let in_a_macro = with_queue("fn f() { join!(crate::observe::read()); }");
    assert_eq!(
        cycles(&in_a_macro),
        ["observe.rs -> runtime.rs -> runtime/queue.rs -> observe.rs"]
    );
    assert_eq!(upward(&in_a_macro), ["runtime/queue.rs -> observe.rs"]);
}
