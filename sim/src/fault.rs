//! Failures that a test can ask for.

/// A failure of the kernel or the GPU. Each injected fault happens once, in the order of injection.
///
/// A fault touches only the open file that it was injected into, so tests can share a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The next ioctl of any kind fails with `EINTR` and has no effect.
    Interrupted,
    /// The next CS fails with `EAGAIN`, as when mappings change under it.
    TryAgain,
    /// The next CS fails with `ENOMEM`, as when its buffers cannot be made resident.
    OutOfMemory,
    /// The next GEM_CREATE fails with `ENOMEM`.
    AllocationFails,
    /// The next job does no work, yet signals its fences and reports no error. Only the
    /// `GPUVM_FAULT` query shows that it faulted, at [`Fault::PAGE_FAULT_ADDRESS`]. On a chip that
    /// retries faults, it does so only 2 ms after the job has ended.
    PageFault,
    /// The next job stays unfinished for ten seconds, or until [`Inspector::end_hang`]. Then the GPU
    /// is reset, and the job fails with `ETIME`.
    ///
    /// [`Inspector::end_hang`]: crate::Inspector::end_hang
    Hang,
    /// The next job's waves are killed: it does no work, its user fence is still written, and waits
    /// and later submissions on its ring fail with `ENODATA`. The kernel counts that as a reset.
    /// Before amdgpu 3.55 nothing fails, and the count is the only sign.
    Killed,
    /// Another process's job resets the GPU, and the next job fails with `ECANCELED`.
    Reset,
    /// The same, and VRAM is overwritten and every older context is lost.
    VramLost,
    /// Before the next job the kernel moves all that the file has in VRAM, as when another program
    /// wants the room. The job runs as usual, and only the `NUM_BYTES_MOVED` query shows it.
    Eviction,
}

impl Fault {
    /// Where an injected [`Fault::PageFault`] is reported.
    pub const PAGE_FAULT_ADDRESS: u64 = 0xdead_0000;

    /// Each fault's name in a host's description.
    pub(crate) const NAMES: [(&str, Self); 10] = [
        ("eintr", Self::Interrupted),
        ("eagain", Self::TryAgain),
        ("enomem", Self::OutOfMemory),
        ("alloc", Self::AllocationFails),
        ("page-fault", Self::PageFault),
        ("hang", Self::Hang),
        ("killed", Self::Killed),
        ("reset", Self::Reset),
        ("vram-lost", Self::VramLost),
        ("eviction", Self::Eviction),
    ];

    /// Whether the fault befalls a job rather than an ioctl.
    pub(crate) fn befalls_job(self) -> bool {
        matches!(
            self,
            Self::PageFault | Self::Hang | Self::Killed | Self::Reset | Self::VramLost
        )
    }
}

/// Faults that are waiting to happen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Faults(Vec<(Fault, u64)>);

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Schedules `fault` for the time when `after` submissions have been accepted.
    pub fn add(&mut self, fault: Fault, after: u64) {
        self.0.push((fault, after));
    }

    /// Removes the first fault that is due and that `applies` to the event at hand.
    pub fn take(&mut self, submissions: u64, applies: impl Fn(Fault) -> bool) -> Option<Fault> {
        let due = |&(fault, after): &(Fault, u64)| after <= submissions && applies(fault);
        let index = self.0.iter().position(due)?;
        Some(self.0.remove(index).0)
    }
}
