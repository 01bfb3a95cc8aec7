//! A code object as it lies in memory: placed by virtual address, which is not its file offset.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{ProgramHeader, Rela, SectionHeader, SectionTable, Sym};

use super::{Header, invalid};
use crate::error::{Error, Result};

/// Far beyond any real object. It keeps a damaged size from exhausting memory.
const MAX_BYTES: u64 = 256 << 20;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;

#[derive(Debug, Clone)]
pub(crate) struct Image {
    pub bytes: Vec<u8>,
    /// Where pointers go, and the offset in the image that each points to.
    pub pointers: Vec<(usize, u64)>,
    /// Whether it has global variables that kernels can change.
    pub has_variables: bool,
    executable: Vec<Range<u64>>,
}

impl Image {
    pub(super) fn read(
        file: &[u8],
        segments: &[elf::ProgramHeader64<LE>],
        sections: &SectionTable<'_, Header>,
    ) -> Result<Self> {
        let has_variables = sections.iter().any(|section| {
            // lld adds writable sections of its own, which only a loader writes.
            let name = sections.section_name(LE, section).unwrap_or_default();
            let is_the_linkers = [
                &b".dynamic"[..],
                b".got",
                b".relro_padding",
                b".data.rel.ro",
            ]
            .contains(&name);
            section.sh_flags(LE).contains(elf::SHF_WRITE) && !is_the_linkers
        });
        let mut image = Self {
            bytes: Vec::new(),
            pointers: Vec::new(),
            has_variables,
            executable: Vec::new(),
        };
        for segment in segments
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
        {
            image.place(file, segment)?;
        }
        for section in sections.iter() {
            image.collect_pointers(file, sections, section)?;
        }
        Ok(image)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.executable.iter().any(|range| range.contains(&address))
    }

    pub fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        self.bytes
            .get(usize::try_from(address).ok()?..)?
            .get(..length)
    }

    fn place(&mut self, file: &[u8], segment: &elf::ProgramHeader64<LE>) -> Result<()> {
        let contents = segment
            .data(LE, file)
            .map_err(|()| invalid("a segment lies beyond the end of the file"))?;
        let (start, size) = (segment.p_vaddr(LE), segment.p_memsz(LE));
        let end = start
            .checked_add(size)
            .filter(|&end| end <= MAX_BYTES && contents.len() as u64 <= size);
        let end = end.ok_or_else(|| invalid("a segment has an impossible size"))?;
        self.bytes.resize(self.bytes.len().max(end as usize), 0);
        self.bytes[start as usize..][..contents.len()].copy_from_slice(contents);
        if segment.p_flags(LE).contains(elf::PF_X) {
            self.executable.push(start..start + contents.len() as u64);
        }
        Ok(())
    }

    fn collect_pointers(
        &mut self,
        file: &[u8],
        sections: &SectionTable<'_, Header>,
        section: &elf::SectionHeader64<LE>,
    ) -> Result<()> {
        let Some((relocations, link)) = section.rela(LE, file).map_err(invalid)? else {
            return Ok(());
        };
        for relocation in relocations {
            let base = match relocation.r_type(LE, false).0 {
                R_AMDGPU_NONE => continue,
                R_AMDGPU_RELATIVE64 => 0,
                R_AMDGPU_ABS64 => {
                    let symbols = sections
                        .symbol_table_by_index(LE, file, link)
                        .map_err(invalid)?;
                    let index = relocation
                        .symbol(LE, false)
                        .ok_or_else(|| invalid("a relocation names no symbol"))?;
                    let symbol = symbols.symbol(index).map_err(invalid)?;
                    if symbol.is_undefined(LE) {
                        let name = String::from_utf8_lossy(
                            symbols.symbol_name(LE, symbol).map_err(invalid)?,
                        );
                        return Err(Error::UnsupportedKernel(format!(
                            "the code object needs {name:?}, which it does not define"
                        )));
                    }
                    symbol.st_value(LE)
                }
                other => {
                    return Err(Error::UnsupportedKernel(format!(
                        "relocations of type {other} are not supported"
                    )));
                }
            };
            let place = relocation.r_offset(LE);
            self.get(place, size_of::<u64>())
                .ok_or_else(|| invalid("a relocation lies outside the segments"))?;
            self.pointers.push((
                place as usize,
                base.wrapping_add_signed(relocation.r_addend(LE)),
            ));
        }
        Ok(())
    }
}
