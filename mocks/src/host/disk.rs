//! Measuring and moving folders.

use refit_agent::host::Output;

use super::{Machine, fail, say};

const PLENTY: u64 = 50 << 20;

pub fn tool(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let (files, faults) = (&mut machine.files, &machine.faults);
    Some(match (program, arguments) {
        ("du", ["-s", "-k", path]) | ("df", ["-P", "-k", path]) | ("mv", ["-T", path, _])
            if !files.exists(path) =>
        {
            fail(1, format!("{program}: {path}: No such file or directory"))
        }
        ("du", ["-s", "-k", path]) => {
            let inside = faults
                .sizes
                .iter()
                .filter(|(other, _)| other.starts_with(path));
            say(format!(
                "{}\t{path}\n",
                4 + inside.map(|(_, size)| size).sum::<u64>()
            ))
        }
        ("df", ["-P", "-k", path]) => {
            let disk = faults
                .free_space
                .iter()
                .rfind(|(mount, _)| path.starts_with(*mount));
            let (mount, free) = disk.map_or(("/", PLENTY), |(mount, free)| (mount, *free));
            say(format!(
                "Filesystem 1024-blocks Used Available Capacity Mounted on\n/dev/vda {PLENTY} 0 {free} 1% {mount}\n"
            ))
        }
        ("mv", ["-T", _, to]) if files.exists(to) => {
            fail(1, format!("mv: cannot overwrite '{to}'"))
        }
        ("mv", ["-T", from, to]) => {
            let renamed = |path: String| match path.strip_prefix(from) {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{to}{rest}"),
                _ => path,
            };
            let nodes = std::mem::take(&mut files.nodes).into_iter();
            files.nodes = nodes.map(|(path, node)| (renamed(path), node)).collect();
            say("")
        }
        _ => return None,
    })
}
