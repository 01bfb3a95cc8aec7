//! Whether two paths could share a mistake, so that their agreement proves nothing.

use crate::path::{DeviceKind, Identity, PathKind};

/// Words in a device's or a driver's name, and the compiler back end that they reveal. The first match holds.
const BACK_ENDS: [(&str, &str); 9] = [
    ("llvmpipe", "gallivm"),
    ("softpipe", "gallivm"),
    ("swiftshader", "Subzero"),
    (", aco", "ACO"),
    ("llvm", "LLVM"),
    ("radv", "ACO"),
    ("radeonsi", "LLVM"),
    ("amdvlk", "LLVM"),
    ("amd open-source", "LLVM"),
];

/// Whether a kernel reaches the two through different translators and different back ends.
pub fn are_independent(a: (PathKind, &Identity), b: (PathKind, &Identity)) -> bool {
    a.0.properties().translator != b.0.properties().translator && back_end(a) != back_end(b)
}

/// A vendor's drivers for Vulkan and for OpenGL share theirs, unless they are known not to.
fn back_end((path, identity): (PathKind, &Identity)) -> &'static str {
    let names = format!("{} {}", identity.device, identity.driver).to_lowercase();
    let known = BACK_ENDS.iter().find(|(word, _)| names.contains(word));
    match identity.kind {
        _ if path.properties().runs_code_objects => "LLVM",
        DeviceKind::Host => "the host's",
        _ => known.map_or("the vendor's", |it| it.1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use PathKind::{Direct, Opengl, OpenglSpirv, Vulkan};

    #[test]
    fn paths_that_share_a_translator_or_a_back_end_are_one_witness() {
        let direct = (Direct, "AMD gfx1100");
        let radv = (Vulkan, "AMD Radeon RX 7900 XTX (RADV NAVI31)");
        let radeonsi = (
            Opengl,
            "AMD Radeon RX 7900 XTX (radeonsi, navi31, LLVM 19.1.7, DRM 3.61)",
        );
        let with_aco = (
            Opengl,
            "AMD Radeon RX 7900 XTX (radeonsi, navi31, ACO, DRM 3.61)",
        );
        let llvmpipe = "llvmpipe (LLVM 15.0.6, 256 bits)";
        let nvidia = "NVIDIA H100";
        for (a, b, independent) in [
            (direct, radv, true),
            (direct, (Vulkan, llvmpipe), true),
            (direct, with_aco, true),
            (radv, radeonsi, true),
            (direct, direct, false),
            (direct, radeonsi, false),
            (radv, with_aco, false),
            (radeonsi, (OpenglSpirv, with_aco.1), false),
            ((Vulkan, llvmpipe), (Opengl, llvmpipe), false),
            ((Vulkan, nvidia), (Opengl, nvidia), false),
        ] {
            let identity = |device: &str| Identity {
                device: device.into(),
                kind: DeviceKind::Hardware,
                driver: String::new(),
            };
            let found = are_independent((a.0, &identity(a.1)), (b.0, &identity(b.1)));
            assert_eq!(found, independent, "{a:?} and {b:?}");
        }
    }
}
