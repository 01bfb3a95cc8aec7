//! The functions that stand between a program and its driver.
//!
//! All of the `unsafe` here rests on one thing: the program keeps Vulkan's rules of valid usage, as
//! its driver already requires. So its handles are live, and its pointers and counts describe arrays.

/// Defines `HOOKS`. Each hook has a function's names, its signature, and a body that runs:
///
/// - `before` the driver's function, as it must if that frees a handle for other threads to get;
/// - `after` it, if it succeeded;
/// - `instead` of it, with the device and the driver's function.
///
/// The first two get the device's locked [`State`]. An extension's name comes before the core's,
/// since only that is sure to be missing where it cannot be called.
macro_rules! hooks {
    ($(
        $when:ident $($name:literal)|+ ($handle:ident: $owner:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)?
            => |$($given:pat_param),+| $body:expr;
    )+) => {
        pub const HOOKS: &[super::Hook] = &[$({
            const NAMES: &[&std::ffi::CStr] = &[$($name),+];
            type Function = unsafe extern "system" fn($owner $(, $type)*) $(-> $result)?;
            unsafe extern "system" fn hook($handle: $owner $(, $argument: $type)*) $(-> $result)? {
                // SAFETY: the program's arguments are valid, and `Function` is the type that Vulkan
                // gives these names.
                unsafe {
                    let device = super::Device::of($handle);
                    let next = std::mem::transmute::<super::Untyped, Function>(device.next[NAMES[0]]);
                    hooks!(@$when device, next, next($handle $(, $argument)*), ($($given),+), $body)
                }
            }
            super::Hook { names: NAMES, function: hook as *const () }
        }),+];
    };
    (@before $device:ident, $next:ident, $call:expr, ($state:pat_param), $body:expr) => {{
        {
            let $state = &mut *$device.lock();
            let _ = $body;
        }
        $call
    }};
    (@after $device:ident, $next:ident, $call:expr, ($state:pat_param), $body:expr) => {{
        let result = $call;
        if super::Outcome::is_success(&result) {
            let $state = &mut *$device.lock();
            let _ = $body;
        }
        result
    }};
    (@instead $device:ident, $next:ident, $call:expr, ($owner:pat_param, $function:pat_param), $body:expr) => {{
        let ($owner, $function) = (&$device, $next);
        $body
    }};
}

mod commands;
mod descriptors;
mod loader;
mod memory;
mod others;
mod pipelines;
mod queues;
mod staging;
mod submission;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use ash::vk::{self, Handle, TaggedStructure};

use crate::recorder::Recorder;

type Untyped = unsafe extern "system" fn();
type Allocator = *const c_void;

pub struct Hook {
    names: &'static [&'static CStr],
    function: *const (),
}

const HOOKS: [&[Hook]; 7] = [
    commands::HOOKS,
    descriptors::HOOKS,
    loader::HOOKS,
    memory::HOOKS,
    others::HOOKS,
    pipelines::HOOKS,
    queues::HOOKS,
];

static DEVICES: RwLock<BTreeMap<usize, Arc<Device>>> = RwLock::new(BTreeMap::new());

pub struct Device {
    /// The layers and the driver below us.
    raw: ash::Device,
    next_lookup: vk::PFN_vkGetDeviceProcAddr,
    /// What each hook stands before, by its first name.
    next: HashMap<&'static CStr, Untyped>,
    /// Makes a command buffer of ours known to the layers below.
    adopt: loader::SetLoaderData,
    memory_types: Vec<vk::MemoryType>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    memory: memory::Memory,
    pipelines: pipelines::Pipelines,
    descriptors: descriptors::Descriptors,
    commands: commands::CommandBuffers,
    queues: queues::Queues,
    staging: staging::Staging,
    /// None once the recording has ended.
    recorder: Option<Recorder>,
}

impl Device {
    /// # Safety
    /// `handle` is a live device that was made through this layer, or a queue or command buffer of one.
    unsafe fn of(handle: impl Handle) -> Arc<Self> {
        // SAFETY: as the caller promises.
        let key = unsafe { dispatch_key(handle) };
        DEVICES.read().unwrap_or_else(PoisonError::into_inner)[&key].clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn stop(&mut self, why: impl ToString) {
        if let Some(recorder) = self.recorder.take() {
            recorder.stop(&why.to_string());
        }
    }
}

/// What an instance or a device shares with its children.
///
/// # Safety
/// `handle` is live and dispatchable.
unsafe fn dispatch_key(handle: impl Handle) -> usize {
    // SAFETY: the loader keeps the address of its table in the first word of such an object.
    unsafe { *(handle.as_raw() as *const usize) }
}

trait Outcome {
    fn is_success(&self) -> bool;
}

impl Outcome for () {
    fn is_success(&self) -> bool {
        true
    }
}

impl Outcome for vk::Result {
    fn is_success(&self) -> bool {
        *self == Self::SUCCESS
    }
}

/// # Safety
/// `first` is null, or the first of `count` values that outlive the result.
unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    match first.is_null() || count == 0 {
        true => &[],
        // SAFETY: as the caller promises.
        false => unsafe { std::slice::from_raw_parts(first, count as usize) },
    }
}

/// # Safety
/// `next` is a valid `pNext` chain that outlives the result.
unsafe fn chain<'a>(next: *const c_void) -> impl Iterator<Item = &'a vk::BaseInStructure<'a>> {
    // SAFETY: each structure of a chain begins so.
    let link = |next: *const vk::BaseInStructure<'a>| unsafe { next.as_ref() };
    std::iter::successors(link(next.cast()), move |it| link(it.p_next))
}

/// # Safety
/// As [`chain`].
unsafe fn chained<'a, T: TaggedStructure>(mut next: *const c_void) -> Option<&'a T> {
    // SAFETY: each structure of a chain begins so, and its tag tells its type.
    unsafe {
        loop {
            let link = next.cast::<vk::BaseInStructure>().as_ref()?;
            if link.s_type == T::STRUCTURE_TYPE {
                return next.cast::<T>().as_ref();
            }
            next = link.p_next.cast();
        }
    }
}
