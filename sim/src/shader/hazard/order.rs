//! Which accesses of other waves a wave knows of.
//!
//! Each barrier and each release adds a node to a graph: how far the wave has come, and what it knew
//! by then. All that a wave knows is therefore one node, and costs nothing until two accesses clash.

use std::collections::{BTreeMap, BinaryHeap};

use super::Queue;

/// A wave of a dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::shader) struct Who {
    /// The place of its work-group in the order in which they take effect.
    pub(in crate::shader) group: u32,
    pub(in crate::shader) wave: u8,
}

/// The numbers of a wave's latest access, and of the latest up to which each [`Queue`] has completed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub(super) issued: u32,
    pub(super) done: [u32; 4],
}

/// What a wave knows of another's access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Known {
    Nothing,
    Issued,
    Completed,
}

/// Some knowledge. A later node is greater, and the default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::shader) struct Node(u32);

impl Node {
    pub(in crate::shader) const NONE: Self = Self(0);
}

struct Entry {
    who: Who,
    progress: Progress,
    parents: [Node; 2],
}

#[derive(Default)]
pub(in crate::shader) struct Order {
    entries: Vec<Entry>,
    /// The search of the last question, which the next one goes on with if it has the same root.
    root: Node,
    frontier: BinaryHeap<Node>,
    found: BTreeMap<Who, Progress>,
}

impl Order {
    /// The size at which the cores forget all accesses so far, lest an endless kernel fill the memory.
    const LIMIT: usize = 1 << 22;

    pub(in crate::shader) fn is_full(&self) -> bool {
        self.entries.len() > Self::LIMIT
    }

    pub(in crate::shader) fn clear(&mut self) {
        self.entries.clear();
        self.start(Node::NONE);
    }

    pub(super) fn add(&mut self, who: Who, progress: Progress, parents: [Node; 2]) -> Node {
        self.entries.push(Entry {
            who,
            progress,
            parents,
        });
        Node(self.entries.len() as u32)
    }

    /// What `who` knows once it has learnt `news` on top of `known`.
    pub(super) fn join(&mut self, who: Who, known: Node, news: Node) -> Node {
        let includes = |all: Node, part: Node| {
            part == Node::NONE
                || all == part
                || all > part && self.entry(all).parents.contains(&part)
        };
        match () {
            () if includes(known, news) => known,
            () if includes(news, known) => news,
            () => self.add(who, Progress::default(), [known, news]),
        }
    }

    fn entry(&self, node: Node) -> &Entry {
        &self.entries[node.0 as usize - 1]
    }

    fn start(&mut self, root: Node) {
        self.root = root;
        self.found.clear();
        self.frontier.clear();
        self.frontier.push(root);
    }

    /// What `root` knows of the access numbered `serial` that `who` put in `queue`.
    pub(super) fn ask(&mut self, root: Node, who: Who, queue: Queue, serial: u32) -> Known {
        match self.progress_of(root, who) {
            Some(progress) if progress.done[queue as usize] >= serial => Known::Completed,
            Some(progress) if progress.issued >= serial => Known::Issued,
            _ => Known::Nothing,
        }
    }

    /// Searches newest first, so the first node of a wave is its furthest.
    fn progress_of(&mut self, root: Node, who: Who) -> Option<Progress> {
        if root != self.root {
            self.start(root);
        }
        while !self.found.contains_key(&who) {
            let node = *self.frontier.peek().filter(|&&node| node != Node::NONE)?;
            let entry = &self.entries[node.0 as usize - 1];
            if entry.who.group < who.group {
                return None;
            }
            while self.frontier.peek() == Some(&node) {
                self.frontier.pop();
            }
            self.frontier.extend(entry.parents);
            if entry.progress.issued > 0 {
                self.found.entry(entry.who).or_insert(entry.progress);
            }
        }
        self.found.get(&who).copied()
    }
}
