//! Collects what the Khronos validation layer reports.

use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use ash::vk;

use crate::path::PathError;

pub const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";
pub const EXTENSIONS: [&CStr; 2] = [
    ash::ext::debug_utils::NAME,
    ash::ext::validation_features::NAME,
];

/// The first report not yet turned into an error.
#[derive(Default)]
pub struct Reports(Mutex<Option<String>>);

impl Reports {
    /// Describes a messenger that writes here. It must be destroyed before `self` moves or drops.
    pub fn messenger(&self) -> vk::DebugUtilsMessengerCreateInfoEXT<'_> {
        use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;
        use vk::DebugUtilsMessageTypeFlagsEXT as Type;
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(Type::VALIDATION | Type::PERFORMANCE)
            .pfn_user_callback(Some(receive))
            .user_data(std::ptr::from_ref(self).cast_mut().cast())
    }

    pub fn check(&self) -> Result<(), PathError> {
        match self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(report) => Err(PathError::Failed(format!("the validation layer: {report}"))),
            None => Ok(()),
        }
    }
}

unsafe extern "system" fn receive(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    reports: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the pointer that `Reports::messenger` gave it.
    let (message, reports) = unsafe { ((*data).message_as_c_str(), &*reports.cast::<Reports>()) };
    let message = crate::terminal::printable(&message.unwrap_or_default().to_string_lossy());
    // Printed too, since a report during clean-up has no later call to fail.
    eprintln!("gpuderby: the validation layer: {message}");
    reports
        .0
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get_or_insert(message);
    vk::FALSE
}
