//! Reads the ELF code objects that LLVM makes for `amdgcn-amd-amdhsa` (`AMDGPUUsage.rst`).
//!
//! The bytes are not trusted to be well formed. The machine code in them is not examined.

mod descriptor;
mod image;
mod metadata;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionTable, Sym};

pub(crate) use descriptor::{Descriptor, Properties};
pub(crate) use image::Image;
pub use metadata::{Argument, ArgumentKind};
pub(crate) use metadata::{Hidden, HiddenArgument};

use crate::chip;
use crate::error::{Error, Result};

type Header = FileHeader64<LE>;

const ELFOSABI_AMDGPU_HSA: elf::OsAbi = elf::OsAbi(64);
const NT_AMDGPU_METADATA: elf::NoteType = elf::NoteType(32);
/// Code object versions 4, 5 and 6, as `EI_ABIVERSION` numbers them.
const ABI_VERSIONS: std::ops::RangeInclusive<u8> = 2..=4;

/// `EF_AMDGPU_MACH` of the CDNA accelerators, which this crate does not drive.
const CDNA: [(u8, &str); 7] = [
    (0x30, "gfx908"),
    (0x3F, "gfx90a"),
    (0x40, "gfx940"),
    (0x4B, "gfx941"),
    (0x4C, "gfx942"),
    (0x4F, "gfx950"),
    (0x5F, "gfx9-4-generic"),
];

/// Compiled kernels for one target.
#[derive(Debug, Clone)]
pub struct CodeObject {
    /// `EF_AMDGPU_MACH`.
    pub(crate) machine: u8,
    pub(crate) image: Image,
    kernels: Vec<KernelInfo>,
}

/// What a kernel takes and needs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name in the object.
    pub name: String,
    /// The arguments that the caller supplies, in order.
    pub arguments: Vec<Argument>,
    /// The bytes that they take, up to the end of the last.
    pub argument_bytes: u32,
    /// The only work-group size that it runs with, if it was compiled for one.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The most invocations in one of its work-groups.
    pub max_workgroup_size: u32,
    /// 32 or 64.
    pub wave_size: u32,
    /// The shared memory that it declares.
    pub static_lds_bytes: u32,
    /// Private memory for each invocation.
    pub scratch_bytes: u32,
    /// Vector registers used.
    pub vgprs: u32,
    /// Scalar registers used.
    pub sgprs: u32,
    pub(crate) descriptor: Descriptor,
    pub(crate) hidden: Vec<HiddenArgument>,
    /// The bytes of all arguments, hidden ones too, and their alignment.
    pub(crate) segment_bytes: u32,
    pub(crate) segment_alignment: u32,
    /// What it needs that this crate does not provide.
    pub(crate) unsupported: Vec<String>,
}

fn invalid(reason: impl ToString) -> Error {
    Error::InvalidCodeObject(reason.to_string())
}

impl CodeObject {
    /// Reads a linked code object of version 4, 5 or 6.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || bytes.starts_with(b"CCOB") {
            return Err(invalid(
                "it is an offload bundle; compile with --no-gpu-bundle-output",
            ));
        }
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(invalid("it is not an ELF file"));
        }
        let header = Header::parse(bytes).map_err(invalid)?;
        check_kind(header)?;
        let segments = header.program_headers(LE, bytes).map_err(invalid)?;
        let sections = header.sections(LE, bytes).map_err(invalid)?;
        let image = Image::read(bytes, segments, &sections)?;

        let kernels = metadata::parse(metadata_note(bytes, segments)?)?
            .into_iter()
            .map(|kernel| {
                let address = symbol_address(bytes, &sections, &kernel.symbol)?;
                kernel.into_info(Descriptor::read(&image, address)?)
            });
        let kernels = kernels.collect::<Result<_>>()?;
        Ok(Self {
            machine: header.e_flags(LE).0 as u8,
            image,
            kernels,
        })
    }

    /// The `-mcpu` that it was compiled for, if this crate knows it.
    pub fn target(&self) -> Option<&'static str> {
        chip::target_name(self.machine).or(self.cdna_target())
    }

    /// The same, if it is for a CDNA accelerator.
    pub fn cdna_target(&self) -> Option<&'static str> {
        CDNA.iter().find(|it| it.0 == self.machine).map(|it| it.1)
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The kernel called `name`.
    pub fn kernel(&self, name: &str) -> Result<&KernelInfo> {
        self.kernels
            .iter()
            .find(|kernel| kernel.name == name)
            .ok_or_else(|| {
                let names: Vec<_> = self.kernels.iter().map(|kernel| &kernel.name).collect();
                Error::InvalidArgument(format!(
                    "the code object has no kernel {name:?}, only {names:?}"
                ))
            })
    }
}

fn check_kind(header: &Header) -> Result<()> {
    let ident = header.e_ident();
    if !header.is_little_endian() || header.e_machine(LE) != elf::EM_AMDGPU {
        return Err(invalid("it is not for an AMD GPU"));
    }
    if ident.os_abi != ELFOSABI_AMDGPU_HSA {
        return Err(invalid("it was not compiled for amdgcn-amd-amdhsa"));
    }
    if !ABI_VERSIONS.contains(&ident.abi_version) {
        let version = u32::from(ident.abi_version) + 2;
        return Err(Error::UnsupportedKernel(format!(
            "code object version {version} is not supported; 4 to 6 are"
        )));
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(invalid("it is not linked; compile without -c"));
    }
    Ok(())
}

fn metadata_note<'a>(bytes: &'a [u8], segments: &[elf::ProgramHeader64<LE>]) -> Result<&'a [u8]> {
    for segment in segments {
        for note in segment
            .notes(LE, bytes)
            .map_err(invalid)?
            .into_iter()
            .flatten()
        {
            let note = note.map_err(invalid)?;
            if note.name() == b"AMDGPU" && note.n_type(LE) == NT_AMDGPU_METADATA {
                return Ok(note.desc());
            }
        }
    }
    Err(invalid("it has no AMDGPU metadata"))
}

fn symbol_address(bytes: &[u8], sections: &SectionTable<'_, Header>, name: &str) -> Result<u64> {
    let symbols = sections
        .symbols(LE, bytes, elf::SHT_DYNSYM)
        .map_err(invalid)?;
    let symbol = symbols
        .iter()
        .find(|symbol| symbols.symbol_name(LE, symbol) == Ok(name.as_bytes()));
    symbol
        .map(|symbol| symbol.st_value(LE))
        .ok_or_else(|| invalid(format!("it lacks the symbol {name:?}")))
}
