//! The kernel's command line: what it should have, and what it must not lose.

use refit_crds::node::{Argument, KernelArgument, argument_name};

use crate::problem::{Result, failed};

/// Each occurrence of these adds something. Of any other argument, the last one counts.
const REPEATABLE: [&str; 12] = [
    "acpi_osi",
    "console",
    "hugepages",
    "hugepagesz",
    "ifname",
    "ip",
    "memmap",
    "modprobe.blacklist",
    "nameserver",
    "pci",
    "systemd.mask",
    "video",
];
/// The starts of the arguments by which an initramfs finds and opens the root file system.
const ROOT: [&str; 20] = [
    "bond=",
    "cryptdevice=",
    "cryptopts=",
    "fcoe=",
    "ifname=",
    "ip=",
    "iscsi_",
    "netroot=",
    "nfsroot=",
    "rd.auto",
    "rd.dm.uuid=",
    "rd.driver.pre=",
    "rd.iscsi.",
    "rd.luks.",
    "rd.lvm.",
    "rd.md.uuid=",
    "rd.multipath=",
    "rd.neednet",
    "rd.nvmf.",
    "root",
];

/// Without the quoting, which GRUB takes off or moves.
pub fn words(line: &str) -> Vec<String> {
    line.replace(['"', '\'', '\\'], "")
        .split_whitespace()
        .map(Into::into)
        .collect()
}

pub fn finds_root(word: &str) -> bool {
    ROOT.iter().any(|start| word.starts_with(start))
}

/// Whether an absent argument names this word.
pub fn removes(argument: &Argument, word: &str) -> bool {
    let value = word.split_once('=').map(|(_, value)| value);
    argument.state.is_absent()
        && argument_name(word) == argument_name(&argument.name)
        && (argument.value.is_none() || argument.value.as_deref() == value)
}

/// Whether `word` is among `words`, and no later value takes its place.
pub fn holds(words: &[String], word: &str) -> bool {
    let name = argument_name(word);
    let value = |word: &str| word.split_once('=').map(|(_, value)| value.to_owned());
    let mut given = words.iter().filter(|it| argument_name(it) == name);
    if REPEATABLE.contains(&name.as_str()) || name.starts_with("rd.") {
        given.any(|it| value(it) == value(word))
    } else {
        given.next_back().is_some_and(|it| value(it) == value(word))
    }
}

/// What the items ask of the command line.
pub struct Wanted<'a> {
    /// The words of whole variables.
    whole: Vec<String>,
    pub singles: Vec<&'a Argument>,
}

/// How a command line differs from what is wanted.
pub struct Mismatch {
    /// `lack` or `keep`.
    pub verb: &'static str,
    pub word: String,
}

impl<'a> Wanted<'a> {
    pub fn of(variables: &'a [KernelArgument]) -> Result<Self> {
        Ok(Self {
            whole: kernel_arguments(variables)?,
            singles: variables.iter().flat_map(|it| &it.arguments).collect(),
        })
    }

    pub fn is_removed(&self, word: &str) -> bool {
        self.singles.iter().any(|argument| removes(argument, word))
    }

    /// The single arguments to add, in order.
    pub fn added(&self) -> Vec<String> {
        let present = self.singles.iter().filter(|it| it.state.is_present());
        let words = present.map(|argument| argument.word());
        words.filter(|word| !self.is_removed(word)).collect()
    }

    /// The first single argument that does not hold on this line.
    pub fn first_lost(&self, line: &[String]) -> Option<String> {
        let added = self.added();
        // Where an item gives one name twice, its own last value may take the place of the first.
        let is_lost =
            |word: &&String| !holds(line, word) && (holds(&added, word) || !line.contains(word));
        added.iter().find(is_lost).cloned()
    }

    pub fn mismatch(&self, line: &str) -> Option<Mismatch> {
        let line = words(line);
        let mut whole = self.whole.iter().filter(|word| !self.is_removed(word));
        let lacking = whole.find(|word| !line.contains(word)).cloned();
        if let Some(word) = lacking.or_else(|| self.first_lost(&line)) {
            return Some(Mismatch { verb: "lack", word });
        }
        let word = line.into_iter().find(|word| self.is_removed(word))?;
        Some(Mismatch { verb: "keep", word })
    }
}

/// These values are pasted into grub.cfg, which is a script of its own.
fn kernel_arguments(variables: &[KernelArgument]) -> Result<Vec<String>> {
    let mut arguments = Vec::new();
    for variable in variables
        .iter()
        .filter(|variable| variable.exist && variable.param.starts_with("GRUB_CMDLINE_"))
    {
        let (mut characters, mut quote) = (variable.value.chars(), None);
        let mut is_safe = true;
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None, '"' | '\'') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                (None | Some('"'), '\\') => is_safe &= characters.next().is_some(),
                (None, ';' | '|' | '&' | '<' | '>' | '{' | '}' | '#') | (None | Some('"'), '$') => {
                    is_safe = false
                }
                _ => {}
            }
        }
        if !is_safe || quote.is_some() {
            let name = &variable.param;
            return failed(format!(
                "GRUB would read {name} as a script: close its quotes, and put \\ before ; | & < > {{ }} # $"
            ));
        }
        if ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"].contains(&variable.param.as_str()) {
            arguments.extend(words(&variable.value));
        }
    }
    Ok(arguments)
}
