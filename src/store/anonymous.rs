//! Takes the names of hosts and users out of results.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nix::unistd::{User, gethostname, getuid};

use super::{Origin, Records, Workload};
use crate::work;

/// Paths under these say what went wrong, and name nobody.
const SYSTEM_FOLDERS: [&str; 6] = ["/dev/", "/sys/", "/proc/", "/usr/", "/etc/", "/lib/"];
/// What follows one of these in a path is a user's name.
const HOMES: [&str; 4] = ["/home/", "/Users/", "/users/", "/media/"];

/// Each name in lower case, and what stands for it.
#[derive(Default)]
struct Names(BTreeMap<(Reverse<usize>, String), String>);

impl Records {
    /// Gives each host its pseudonym. In free text it also replaces the names of those hosts, of this
    /// one and of its user, of whoever's home folder is mentioned, and every path but the system's.
    pub fn anonymize(&mut self) {
        let mut names = Names::default();
        let user = User::from_uid(getuid())
            .ok()
            .flatten()
            .map(|user| user.name);
        let logins = ["USER", "LOGNAME", "SUDO_USER"].map(|name| std::env::var(name).ok());
        for user in logins.into_iter().chain([user]).flatten() {
            names.add(&user, "user");
        }
        self.each_text(|text| home_owners(text).for_each(|user| names.add(user, "user")));
        let here = Origin::new(None, None);
        let system_name = gethostname().unwrap_or_default();
        names.add_host(&system_name.to_string_lossy(), &here);
        for origin in self.origins().chain([&here]) {
            names.add_host(origin.own_name(), origin);
        }

        self.each_text(|text| *text = names.replace(&without_paths(text)));
        self.each_origin(|origin| origin.host = origin.pseudonym());
    }

    fn each_origin(&mut self, change: impl FnMut(&mut Origin)) {
        (self.races.iter_mut().map(|it| &mut it.origin))
            .chain(self.tuning.iter_mut().map(|it| &mut it.origin))
            .chain(self.overheads.iter_mut().map(|it| &mut it.origin))
            .chain(self.peaks.iter_mut().map(|it| &mut it.origin))
            .for_each(change);
    }

    /// All that a person may have worded. A driver's version may be a kernel's, which its builder named.
    fn each_text(&mut self, mut change: impl FnMut(&mut String)) {
        self.each_origin(|origin| origin.label.iter_mut().for_each(&mut change));
        let mut texts = Vec::new();
        for race in &mut self.races {
            texts.extend(own_words(&mut race.workload));
            for it in &mut race.candidates {
                let driver = it.identity.as_mut().map(|it| &mut it.driver);
                texts.extend(it.variant.iter_mut().chain(&mut it.reason).chain(driver));
            }
        }
        for it in &mut self.tuning {
            texts.extend(own_words(&mut it.workload).chain(&mut it.reason));
            texts.extend([&mut it.identity.driver, &mut it.kernel.family]);
        }
        texts.extend(self.overheads.iter_mut().map(|it| &mut it.identity.driver));
        texts.extend(self.peaks.iter_mut().map(|it| &mut it.identity.driver));
        texts.into_iter().for_each(change);
    }
}

/// The words of a built-in operation are ours, and must stay as they are to be compared.
fn own_words(workload: &mut Workload) -> impl Iterator<Item = &mut String> {
    let is_ours = work::NAMES.contains(&workload.op.as_str());
    let words = [
        &mut workload.op,
        &mut workload.settings,
        &mut workload.inputs,
    ];
    words.into_iter().filter(move |_| !is_ours)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "._-@".contains(letter)
}

fn home_owners(text: &str) -> impl Iterator<Item = &str> {
    let rests = HOMES.iter().flat_map(|home| text.split(home).skip(1));
    rests.filter_map(|rest| rest.split(|letter| !is_in_name(letter)).next())
}

/// Replaces each path that begins with `/`, `~`, `./` or `../`. One in quotation marks may hold spaces.
fn without_paths(mut text: &str) -> String {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    let is_end = |it: char| it.is_whitespace() || QUOTES.contains(&it) || "()[]=,;:".contains(it);
    let mut clean = String::new();
    while !text.is_empty() {
        let mut end = text.find(is_end).unwrap_or(text.len());
        let word = &text[..end];
        let is_path = (word.len() > 1 && word.starts_with('/'))
            || (word.starts_with(['~', '.']) && word.contains('/'));
        if is_path && !SYSTEM_FOLDERS.iter().any(|it| word.starts_with(it)) {
            let quote = clean.chars().last().filter(|it| QUOTES.contains(it));
            end = quote.and_then(|quote| text.find(quote)).unwrap_or(end);
            clean += "PATH";
        } else {
            clean += word;
        }
        let mut rest = text[end..].chars();
        clean.extend(rest.next());
        text = rest.as_str();
    }
    clean
}

impl Names {
    fn add(&mut self, name: &str, stand_in: &str) {
        if !name.is_empty() {
            let longest_first = (Reverse(name.len()), name.to_ascii_lowercase());
            self.0.insert(longest_first, stand_in.into());
        }
    }

    /// Also without its domain, unless it is an address.
    fn add_host(&mut self, name: &str, origin: &Origin) {
        let short = name
            .split('.')
            .next()
            .filter(|it| it.parse::<u8>().is_err());
        for name in short.into_iter().chain([name]) {
            self.add(name, &origin.pseudonym());
        }
    }

    /// Replaces whole words only: `vm` is not in `llvmpipe`.
    fn replace(&self, text: &str) -> String {
        let (lower, mut clean, mut done) = (text.to_ascii_lowercase(), String::new(), 0);
        for (at, letter) in text.char_indices() {
            if at < done {
                continue;
            }
            let is_here = |name: &str| {
                (lower[at..].strip_prefix(name))
                    .is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            };
            let starts_word = !text[..at].ends_with(char::is_alphanumeric);
            match self
                .0
                .iter()
                .find(|((_, name), _)| starts_word && is_here(name))
            {
                Some(((Reverse(length), _), stand_in)) => {
                    clean += stand_in;
                    done = at + length;
                }
                None => clean.push(letter),
            }
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_names_go_in_any_case_and_the_longest_first() {
        let mut names = Names::default();
        [("vm", "A"), ("vm-2", "B"), ("zoë", "C")]
            .iter()
            .for_each(|(name, it)| names.add(name, it));
        assert_eq!(
            names.replace("llvmpipe on VM, vm-2 and vms: Zoë's é"),
            "llvmpipe on A, B and vms: C's é"
        );
    }

    #[test]
    fn paths_go_but_for_the_systems() {
        let text = "open '/scratch/Ann Lee (old)/a.comp':3 (~bo/x, ../cy/y) src=/home/di; /dev/dri/renderD128 at 3 GB/s, 1 / 2.";
        let clean = "open 'PATH':3 (PATH, PATH) src=PATH; /dev/dri/renderD128 at 3 GB/s, 1 / 2.";
        assert_eq!(without_paths(text), clean);
        assert_eq!(
            Vec::from_iter(home_owners("/home/di: /nfs/home/e.f/x")),
            ["di", "e.f"]
        );
    }
}
