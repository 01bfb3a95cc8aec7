//! A recording's pipelines, and what their dispatches do with each buffer.

use std::collections::HashMap;
use std::rc::Rc;

use gpuderby_capture::recording::{Dispatch, Kernel, Span};

use crate::kernel::source::{Block, Options, Reflection, Source};

#[derive(Default)]
pub struct Kernels {
    recorded: HashMap<u64, Rc<Kernel>>,
    reflected: HashMap<u64, Result<Rc<Reflected>, String>>,
    used: Vec<Rc<Reflected>>,
}

pub struct Reflected {
    pub recorded: Rc<Kernel>,
    pub reflection: Reflection,
}

/// A dispatch that a job can express.
pub struct Launch {
    pub kernel: Rc<Reflected>,
    pub slots: Vec<Slot>,
    pub push_constants: Vec<u8>,
    pub groups: [u32; 3],
    pub indirect: Option<Span>,
}

/// One binding, which several blocks may view.
pub struct Slot {
    /// The one that tells most of what it holds afterwards, as an index of the kernel's.
    pub block: usize,
    /// A block that no code uses needs no descriptor.
    pub span: Option<Span>,
    pub is_read: bool,
    pub is_written: bool,
}

impl Launch {
    pub fn block(&self, slot: &Slot) -> &Block {
        &self.kernel.reflection.blocks[slot.block]
    }
}

impl Kernels {
    pub fn add(&mut self, kernel: Kernel) {
        self.recorded.insert(kernel.id, kernel.into());
    }

    /// Those that have been launched, in that order.
    pub fn used(&self) -> impl Iterator<Item = &Reflected> {
        self.used.iter().map(Rc::as_ref)
    }

    pub fn mark_used(&mut self, kernel: &Rc<Reflected>) {
        if !self.used.iter().any(|it| Rc::ptr_eq(it, kernel)) {
            self.used.push(kernel.clone());
        }
    }

    /// The error says what a job cannot express.
    pub fn launch(&mut self, dispatch: &Dispatch) -> Result<Launch, String> {
        let recorded =
            (self.recorded.get(&dispatch.kernel)).ok_or("a dispatch of an unknown pipeline")?;
        let refusal = |why: &str| match &recorded.name {
            Some(name) => format!("a dispatch of {name} {why}"),
            None => format!("a dispatch {why}"),
        };
        if let Some(obstacle) = &dispatch.obstacle {
            return Err(refusal(&format!("that uses {obstacle}")));
        }
        let kernel = self
            .reflected
            .entry(dispatch.kernel)
            .or_insert_with(|| reflect(recorded));
        let kernel = kernel
            .clone()
            .map_err(|why| refusal(&format!("whose shader cannot be read: {why}")))?;
        let blocks = Vec::from_iter(kernel.reflection.blocks.iter().enumerate());
        let slot = |views: &[(usize, &Block)]| {
            let has_floats = |block: &Block| block.members.iter().any(|it| it.dtype.is_float());
            let telling =
                (views.iter().rev()).max_by_key(|(_, it)| (it.written, it.read, has_floats(it)));
            let (block, view) = *telling.unwrap_or(&views[0]);
            let (set, number) = (view.set, view.binding.unwrap_or(0));
            let bound = dispatch
                .bindings
                .iter()
                .find(|it| it.place == (set, number));
            let span = bound.map(|it| it.span).filter(|span| span.size > 0);
            let is_read = views.iter().any(|it| it.1.read);
            match span.is_none() && (is_read || view.written) {
                true => Err(refusal(&format!(
                    "that has no buffer for binding {number} of set {set}"
                ))),
                false => Ok(Slot {
                    block,
                    span,
                    is_read,
                    is_written: view.written,
                }),
            }
        };
        let slots = blocks.chunk_by(|a, b| a.1.slot == b.1.slot).map(slot);
        let mut push_constants = dispatch.push_constants.clone();
        push_constants.resize(kernel.reflection.push_constant_bytes.next_multiple_of(4), 0);
        Ok(Launch {
            slots: slots.collect::<Result<_, _>>()?,
            kernel: kernel.clone(),
            push_constants,
            groups: dispatch.groups,
            indirect: dispatch.indirect,
        })
    }
}

fn reflect(recorded: &Rc<Kernel>) -> Result<Rc<Reflected>, String> {
    let options = Options {
        entry: Some(recorded.entry.clone()),
        ..Options::default()
    };
    let source = Source::from_bytes("SPIR-V", &recorded.spirv, &options);
    let reflection = source.and_then(|it| {
        it.specialized(&recorded.constants)
            .reflect(&Default::default())
    });
    Ok(Rc::new(Reflected {
        recorded: recorded.clone(),
        reflection: reflection.map_err(|why| why.to_string())?,
    }))
}
