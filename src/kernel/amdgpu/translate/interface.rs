//! The kernel's parameters, in the order that `pack_arguments` writes them, and what it does to them.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rspirv::spirv::{Decoration, Op, StorageClass};

use super::llvm::{AddressSpace, Builder, Descriptor, Scalar, Signature, Ty};
use super::{Id, Module, Options, Result, malformed, subgroup_sizes};

/// One binding. Several variables may view it.
#[derive(Debug)]
pub struct Buffer {
    pub number: u32,
    pub address: Scalar,
    /// In bytes, as 64 bits.
    pub length: Scalar,
    /// If the hardware checks its bounds.
    pub descriptor: Option<Descriptor>,
    pub is_read: Cell<bool>,
    pub is_written: Cell<bool>,
}

pub struct Interface {
    /// By set and binding.
    buffers: BTreeMap<(u32, u32), Rc<Buffer>>,
    /// The address of the report, if the kernel is audited.
    pub report: Option<Scalar>,
    pub group_counts: [Scalar; 3],
    pub push_constants: Scalar,
    pub push_constant_bytes: u64,
    pub shared_bytes: u64,
    /// The address and the words of each shared variable that starts as zero.
    pub zeroed: Vec<(Scalar, u32)>,
    /// A word of shared memory for each lane, if shuffles need that.
    pub exchange: OnceCell<Scalar>,
    /// Whether the kernel has a barrier, an atomic operation or a coherent access, by which one
    /// invocation may see what another wrote.
    pub communicates: Cell<bool>,
}

impl Interface {
    pub fn new(
        module: &Module<'_>,
        ir: &Builder,
        options: &Options,
        audited: bool,
    ) -> Result<Self> {
        let mut buffers = BTreeMap::new();
        for variable in module
            .globals
            .iter()
            .filter(|global| global.op == Op::Variable)
        {
            if let Some(StorageClass::StorageBuffer | StorageClass::Uniform) =
                StorageClass::from_u32(variable.word(0)?)
            {
                buffers
                    .entry(binding(module, variable.result)?)
                    .or_insert_with_key(|&(_, number)| {
                        let address = ir.register(Ty::Pointer(AddressSpace::Global));
                        let length = ir.register(Ty::I64);
                        Rc::new(Buffer {
                            number,
                            address,
                            length,
                            descriptor: (options.bounds_checks && !audited)
                                .then(|| ir.descriptor(address, length, options.generation)),
                            is_read: Cell::new(false),
                            is_written: Cell::new(false),
                        })
                    });
            }
        }
        Ok(Self {
            buffers,
            report: audited.then(|| ir.register(Ty::Pointer(AddressSpace::Global))),
            group_counts: [Ty::I32; 3].map(|ty| ir.register(ty)),
            push_constants: ir.register(Ty::Pointer(AddressSpace::Constant)),
            push_constant_bytes: 0,
            shared_bytes: 0,
            zeroed: Vec::new(),
            exchange: OnceCell::new(),
            communicates: Cell::new(false),
        })
    }

    pub fn buffer(&self, module: &Module<'_>, variable: Id) -> Result<Rc<Buffer>> {
        let buffer = self.buffers.get(&binding(module, variable)?);
        buffer
            .cloned()
            .ok_or_else(|| malformed("a buffer is declared inside a function"))
    }

    /// Tells LLVM which loads read what the kernel cannot change.
    pub fn mark_constant_loads(&self, ir: &Builder, options: &Options) {
        for buffer in self.buffers.values() {
            if let Some(descriptor) = &buffer.descriptor
                && !buffer.is_written.get()
                && !options.aliased_bindings
            {
                ir.declare_constant(descriptor);
            }
        }
    }

    pub fn signature(&self, group_size: [u32; 3], options: &Options) -> Signature {
        let mut parameters = Vec::new();
        for buffer in self.buffers.values() {
            // `noalias` also promises that no other invocation changes what this one reads.
            let attributes = match buffer.is_written.get() {
                _ if options.aliased_bindings => "",
                false => "noalias readonly ",
                true if self.communicates.get() => "",
                true => "noalias ",
            };
            parameters.push(format!(
                "{} {attributes}{}",
                buffer.address.ty,
                buffer.address.name()
            ));
            parameters.push(buffer.length.to_string());
        }
        parameters.extend(self.report.map(|report| {
            format!(
                "{} noalias {}, i64 %report_length",
                report.ty,
                report.name()
            )
        }));
        parameters.extend(self.group_counts.iter().map(Scalar::to_string));
        parameters.push("i32 %padding".to_owned());
        if self.push_constant_bytes > 0 {
            let (block, bytes) = (
                self.push_constants,
                self.push_constant_bytes.next_multiple_of(4),
            );
            parameters.push(format!(
                "{} byref([{bytes} x i8]) align 16 {}",
                block.ty,
                block.name()
            ));
        }
        // Shaders often count on `barrier()` to order buffers too, though it promises only shared
        // memory. So it is narrowed only when nothing written to a buffer can be read back.
        let reads_back = self
            .buffers
            .values()
            .any(|buffer| buffer.is_read.get() && buffer.is_written.get());
        Signature {
            parameters,
            group_size,
            wide_waves: (options.subgroup_size)
                .is_some_and(|size| size != subgroup_sizes(options.generation)[0]),
            narrow_fences: !reads_back && !options.aliased_bindings,
        }
    }
}

fn binding(module: &Module<'_>, variable: Id) -> Result<(u32, u32)> {
    let binding = module
        .decoration(variable, Decoration::Binding)
        .ok_or_else(|| malformed("a buffer has no binding"))?;
    Ok((
        module
            .decoration(variable, Decoration::DescriptorSet)
            .unwrap_or(0),
        binding,
    ))
}
