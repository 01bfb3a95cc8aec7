//! The programs of earlier dispatches. Decoding one takes longer than running a small one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Program;
use super::fetch::read_code;
use crate::isa::{Generation, WaveSize};
use crate::shader::ShaderError;
use crate::shader::launch::Launch;
use crate::shader::memory::System;

/// With more steps than this in all, the cache starts again.
const MOST_STEPS: usize = 1 << 17;

/// All that the checks of a program depend on: its entry, its `RSRC` registers and its scratch.
type Key = (u64, Generation, WaveSize, [u32; 4]);

#[derive(Default)]
pub(in crate::shader) struct Programs(HashMap<Key, Program>);

impl Programs {
    /// The program of `launch`. Its code is fetched either way, so that the memory system checks it.
    pub(in crate::shader) fn get(
        &mut self,
        launch: &Launch,
        system: &mut dyn System,
    ) -> Result<&mut Program, ShaderError> {
        let it = launch.dispatch;
        let key = (
            it.program,
            it.generation,
            it.wave_size,
            [it.rsrc1, it.rsrc2, it.rsrc3, launch.scratch_bytes],
        );
        let mut is_current = |(address, code): &(u64, Vec<u8>)| {
            let mut now = vec![0; code.len()];
            system.peek(*address, &mut now) && now == *code
        };
        if !self
            .0
            .get(&key)
            .is_some_and(|it| !it.has_jumps && it.code.iter().all(&mut is_current))
        {
            self.0.remove(&key);
            if self.0.values().map(|it| it.steps.len()).sum::<usize>() > MOST_STEPS {
                self.0.clear();
            }
        }
        match self.0.entry(key) {
            Entry::Vacant(entry) => Ok(entry.insert(Program::load(launch, system)?)),
            Entry::Occupied(entry) => {
                let program = entry.into_mut();
                for (address, code) in &program.code {
                    read_code(*address, &mut code.clone(), system)?;
                }
                Ok(program)
            }
        }
    }
}
