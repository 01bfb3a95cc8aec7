//! Where the instructions of an audited kernel come from, by the line table of its code object.
//!
//! A line of that table stands for a line of some source file, and a column for the variable that is accessed.

use gimli::{DebugLine, DebugLineOffset, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol};

use super::{ENTRY, SourceLine};

/// What an instruction was made from, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Its line.
    pub line: Option<SourceLine>,
    /// The variable that it reads or writes.
    pub variable: Option<String>,
}

/// What the lines and the columns stand for, from 1 on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins {
    lines: Vec<Option<SourceLine>>,
    variables: Vec<Option<String>>,
}

impl Origins {
    /// The line and the column for an origin.
    pub(super) fn number(&mut self, Origin { line, variable }: Origin) -> (usize, usize) {
        fn number<T: PartialEq>(all: &mut Vec<T>, one: T) -> usize {
            all.iter().rposition(|it| *it == one).unwrap_or_else(|| {
                all.push(one);
                all.len() - 1
            }) + 1
        }
        (
            number(&mut self.lines, line),
            number(&mut self.variables, variable),
        )
    }

    /// The origin of the instruction that lies this many bytes after the entry of the kernel in `code_object`.
    pub fn at(&self, code_object: &[u8], offset: i64) -> Origin {
        fn nth<T: Clone>(all: &[Option<T>], number: u64) -> Option<T> {
            all.get((number as usize).checked_sub(1)?)?.clone()
        }
        // LLVM gives 0 to what it has merged from several.
        let (line, column) = row_at(code_object, offset).unwrap_or_default();
        Origin {
            line: nth(&self.lines, line),
            variable: nth(&self.variables, column),
        }
    }
}

fn row_at(code_object: &[u8], offset: i64) -> Option<(u64, u64)> {
    let file = object::File::parse(code_object).ok()?;
    let address = file
        .symbol_by_name(ENTRY)?
        .address()
        .checked_add_signed(offset)?;
    let table = DebugLine::new(
        file.section_by_name(".debug_line")?.data().ok()?,
        LittleEndian,
    );
    let mut rows = table
        .program(DebugLineOffset(0), 8, None, None)
        .ok()?
        .rows();
    let mut found = None;
    while let Some((_, row)) = rows.next_row().ok()?.filter(|it| it.1.address() <= address) {
        let column = match row.column() {
            gimli::ColumnType::Column(column) => column.get(),
            gimli::ColumnType::LeftEdge => 0,
        };
        found = Some((row.line().map_or(0, u64::from), column));
    }
    found
}
