//! A job's arrays on the device, and how each run finds them as the first did.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::device::{DeviceArray, Resources};
use crate::ops::{Array, Exact, Move, Moved, Start};
use crate::path::{Limits, Path, PathError};
use crate::tensor::Slice;

/// The most zeros that are uploaded or copied at once.
const ZEROS_BYTES: usize = 4 << 20;

fn pieces(bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    (bytes.clone().step_by(ZEROS_BYTES)).map(move |start| start..bytes.end.min(start + ZEROS_BYTES))
}

impl<P: Path> Resources<P> {
    /// Allocates an array of a job, with all in it that no upload or move writes.
    pub fn set_up(
        &mut self,
        array: Array,
        exact: &Exact,
        is_result: bool,
        limits: &Limits,
    ) -> Result<DeviceArray<P>, PathError> {
        if let Start::File(file) = &exact.start
            && let Some(storage) = self.files.get(file).and_then(|it| it.upgrade())
        {
            return Ok(DeviceArray {
                array,
                guard_elements: 0,
                storage,
                file: Some(file.clone()),
            });
        }
        let mut resident = self.allocate_exactly(array, exact.bytes, is_result, limits)?;
        let given = match &exact.start {
            Start::Bytes(bytes) => self
                .path
                .upload(resident.buffer(), 0, bytes)
                .map(|()| bytes.len())?,
            Start::Given | Start::File(_) => resident.array.bytes(),
        };
        let zeros = vec![0; ZEROS_BYTES.min(exact.bytes - given)];
        for piece in pieces(given..exact.bytes) {
            self.path
                .upload(resident.buffer(), piece.start, &zeros[..piece.len()])?;
        }
        if let Start::File(file) = &exact.start {
            self.files
                .insert(file.clone(), Arc::downgrade(&resident.storage));
            resident.file = Some(file.clone());
        }
        Ok(resident)
    }

    /// Makes an array ready for these values. One that was shared for another file gets storage of its
    /// own, and then this is true: what was recorded over it must be recorded again.
    pub fn claim(
        &mut self,
        resident: &mut DeviceArray<P>,
        values: Slice,
        bytes: usize,
        limits: &Limits,
    ) -> Result<bool, PathError> {
        let Some(file) = resident
            .file
            .take_if(|file| values.file().as_ref() != Some(file))
        else {
            return Ok(false);
        };
        if Arc::strong_count(&resident.storage) == 1 {
            self.files.remove(&file);
            return Ok(false);
        }
        let exact = Exact {
            bytes,
            start: Start::Given,
        };
        match self.set_up(resident.array.clone(), &exact, false, limits) {
            Ok(own) => *resident = own,
            Err(error) => {
                resident.file = Some(file);
                return Err(error);
            }
        }
        Ok(true)
    }

    /// Uploads to an array that has been [claimed](Self::claim), unless another candidate has done that.
    pub fn upload(&mut self, resident: &DeviceArray<P>, values: Slice) -> Result<(), PathError> {
        let holds_file = &resident.storage.holds_file;
        if resident.file.is_none() || !holds_file.load(Ordering::Relaxed) {
            values
                .read_through(|offset, piece| self.path.upload(resident.buffer(), offset, piece))?;
            holds_file.store(resident.file.is_some(), Ordering::Relaxed);
        }
        Ok(())
    }

    /// Does the moves around a run as transfers, so that no kernel of ours runs among the job's. Waits for them.
    pub fn carry_out(
        &mut self,
        moves: &[Move],
        arrays: &[DeviceArray<P>],
    ) -> Result<(), PathError> {
        let mut last = None;
        for Move { from, to } in moves.iter().filter(|it| !it.to.bytes.is_empty()) {
            let (target, bytes) = (arrays[to.array].buffer(), &to.bytes);
            if let Moved::Bytes(array, offset) = *from {
                last = Some(self.path.copy(
                    arrays[array].buffer(),
                    offset..offset + bytes.len(),
                    target,
                    bytes.start,
                )?);
                continue;
            }
            let needed = bytes.len().min(ZEROS_BYTES).next_power_of_two();
            let (zeros, _) = match self.zeros.take_if(|(_, length)| *length >= needed) {
                Some(known) => self.zeros.insert(known),
                None => {
                    let zeros = self.path.allocate(needed)?;
                    self.path.upload(&zeros, 0, &vec![0; needed])?;
                    self.zeros.insert((zeros, needed))
                }
            };
            for piece in pieces(bytes.clone()) {
                last = Some(self.path.copy(zeros, 0..piece.len(), target, piece.start)?);
            }
        }
        last.map_or(Ok(()), |last| self.path.wait(last))
    }
}
