//! Compares every struct, constant and ioctl number with the system's `amdgpu_drm.h` and `kfd_ioctl.h`,
//! by having the C compiler assert them.

use std::fmt::Write;
use std::process::Command;

use super::kfd;
use super::uapi::*;

pub(crate) struct Layout {
    pub c_name: &'static str,
    pub size: usize,
    /// Name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// Compiles assertions that each C expression has the value beside it, and returns the complaints.
fn complaints(claims: &[(String, u64)], for_new_headers: &[(String, u64)]) -> String {
    let mut source = String::from("#include <stddef.h>\n#include <libdrm/amdgpu_drm.h>\n");
    source.push_str("#include <linux/kfd_ioctl.h>\n");
    let assert = |source: &mut String, claims: &[(String, u64)]| {
        for (expression, value) in claims {
            writeln!(
                source,
                "_Static_assert(({expression}) == {value}ull, \"{expression}\");"
            )
            .unwrap();
        }
    };
    assert(&mut source, claims);
    // Debian 12's header predates the fault query and a few other things.
    source.push_str("#ifdef AMDGPU_INFO_GPUVM_FAULT\n");
    assert(&mut source, for_new_headers);
    source.push_str("#endif\n");

    // `kfd_ioctl.h` includes `drm/drm.h`, which Debian has only under libdrm's name.
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/usr/include/libdrm", folder.path().join("drm")).unwrap();
    let file = folder.path().join("claims.c");
    std::fs::write(&file, source).unwrap();
    let output = Command::new("cc")
        .args(["-fsyntax-only", "-I"])
        .args([folder.path(), &file])
        .output()
        .expect("a C compiler");
    if output.status.success() {
        String::new()
    } else {
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}

fn claims_of(layout: &Layout) -> Vec<(String, u64)> {
    let c_type = format!("struct {}", layout.c_name);
    let mut claims = Vec::new();
    // These have grown at their ends.
    if !["drm_amdgpu_info_device", "kfd_ioctl_create_queue_args"].contains(&layout.c_name) {
        claims.push((format!("sizeof({c_type})"), layout.size as u64));
    }
    // Unused fields change their names between releases; their neighbours pin them.
    for &(field, offset, size) in layout
        .fields
        .iter()
        .filter(|(field, ..)| !field.starts_with('_'))
    {
        claims.push((format!("offsetof({c_type}, {field})"), offset as u64));
        claims.push((format!("sizeof((({c_type} *)0)->{field})"), size as u64));
    }
    claims
}

#[test]
fn structs_have_the_headers_layout() {
    let is_new =
        |claim: &str| claim.contains("gpuvm_fault") || claim.contains("ip_discovery_version");
    let (new, old): (Vec<_>, Vec<_>) = LAYOUTS
        .iter()
        .chain(kfd::LAYOUTS)
        .flat_map(claims_of)
        .partition(|(claim, _)| is_new(claim));
    assert_eq!(complaints(&old, &new), "");
}

#[test]
fn ioctl_numbers_and_constants_are_the_headers() {
    fn code<R: Request>(name: &str) -> (String, u64) {
        (
            format!("DRM_IOCTL_AMDGPU_{name}"),
            u64::from(R::CODE as u32),
        )
    }
    fn flags<F: bitflags::Flags<Bits: Into<u64>>>(
        prefix: &str,
    ) -> impl Iterator<Item = (String, u64)> {
        F::FLAGS.iter().map(move |flag| {
            (
                format!("AMDGPU_{prefix}_{}", flag.name()),
                flag.value().bits().into(),
            )
        })
    }
    macro_rules! constants {
        ($($name:ident),*) => { [$((format!("AMDGPU_{}", stringify!($name)), u64::from($name))),*] };
    }

    let mut claims = vec![
        code::<GemCreate>("GEM_CREATE"),
        code::<GemMmap>("GEM_MMAP"),
        code::<GemVa>("GEM_VA"),
        code::<Ctx>("CTX"),
        code::<Cs>("CS"),
        code::<WaitCs>("WAIT_CS"),
        code::<Info>("INFO"),
        ("offsetof(union drm_amdgpu_ctx_out, alloc.ctx_id)".into(), 0),
        ("offsetof(union drm_amdgpu_ctx_out, state.flags)".into(), 0),
        (
            "offsetof(struct drm_amdgpu_info, query_hw_ip.type)".into(),
            16,
        ),
        (
            "offsetof(struct drm_amdgpu_info, query_fw.fw_type)".into(),
            16,
        ),
    ];
    claims.extend(flags::<Domain>("GEM_DOMAIN"));
    claims.extend(flags::<CreateFlags>("GEM_CREATE"));
    claims.extend(flags::<PageFlags>("VM"));
    let (mut newer, states): (Vec<_>, Vec<_>) = flags::<ContextState>("CTX_QUERY2_FLAGS")
        .partition(|(name, _)| name.ends_with("IN_PROGRESS"));
    claims.extend(states);
    claims.extend(constants![
        CTX_OP_ALLOC_CTX,
        CTX_OP_FREE_CTX,
        CTX_OP_QUERY_STATE2,
        VA_OP_MAP,
        VA_OP_UNMAP
    ]);
    claims.extend(constants![
        CHUNK_ID_IB,
        CHUNK_ID_FENCE,
        HW_IP_GFX,
        HW_IP_COMPUTE,
        IDS_FLAGS_FUSION
    ]);
    claims.extend(constants![
        INFO_HW_IP_INFO,
        INFO_FW_VERSION,
        INFO_FW_GFX_ME,
        INFO_FW_GFX_MEC,
        INFO_NUM_BYTES_MOVED,
        INFO_DEV_INFO,
        INFO_MEMORY
    ]);
    claims.extend(constants![
        CTX_OP_SET_STABLE_PSTATE,
        CTX_STABLE_PSTATE_STANDARD,
        INFO_SENSOR
    ]);
    claims.extend(constants![
        INFO_SENSOR_GFX_SCLK,
        INFO_SENSOR_GFX_MCLK,
        INFO_SENSOR_GPU_TEMP
    ]);
    claims.extend(constants![INFO_SENSOR_GPU_LOAD, INFO_SENSOR_GPU_AVG_POWER]);
    newer.extend(constants![
        INFO_GPUVM_FAULT,
        INFO_SENSOR_PEAK_PSTATE_GFX_SCLK
    ]);
    assert_eq!(complaints(&claims, &newer), "");
}

#[test]
fn kfds_ioctl_numbers_and_constants_are_the_headers() {
    fn number<R: Request>(name: &str) -> (String, u64) {
        // The size is left out, since the kernel goes by the number alone.
        let claim = format!("AMDKFD_IOC_{name} & ~IOCSIZE_MASK");
        (claim, u64::from(R::CODE as u32 & 0xC000_FFFF))
    }
    let mut claims = vec![
        number::<kfd::Version>("GET_VERSION"),
        number::<kfd::CreateQueue>("CREATE_QUEUE"),
        number::<kfd::DestroyQueue>("DESTROY_QUEUE"),
        number::<kfd::CreateEvent>("CREATE_EVENT"),
        number::<kfd::DestroyEvent>("DESTROY_EVENT"),
        number::<kfd::WaitEvents>("WAIT_EVENTS"),
        number::<kfd::AcquireVm>("ACQUIRE_VM"),
        number::<kfd::Allocate>("ALLOC_MEMORY_OF_GPU"),
        number::<kfd::Free>("FREE_MEMORY_OF_GPU"),
        number::<kfd::Map>("MAP_MEMORY_TO_GPU"),
        number::<kfd::Unmap>("UNMAP_MEMORY_FROM_GPU"),
        (
            "KFD_IOC_QUEUE_TYPE_COMPUTE".into(),
            kfd::QUEUE_TYPE_COMPUTE.into(),
        ),
        ("KFD_IOC_EVENT_SIGNAL".into(), kfd::EventKind::Signal as u64),
        (
            "KFD_IOC_EVENT_HW_EXCEPTION".into(),
            kfd::EventKind::Reset as u64,
        ),
        (
            "KFD_IOC_EVENT_MEMORY".into(),
            kfd::EventKind::PageFault as u64,
        ),
        (
            "offsetof(struct kfd_hsa_memory_exception_data, va)".into(),
            16,
        ),
        (
            "offsetof(struct kfd_hsa_memory_exception_data, gpu_id)".into(),
            24,
        ),
        (
            "offsetof(struct kfd_hsa_hw_exception_data, memory_lost)".into(),
            8,
        ),
        (
            "offsetof(struct kfd_hsa_hw_exception_data, gpu_id)".into(),
            12,
        ),
    ];
    let flags = kfd::MemoryFlags::all().iter_names();
    claims.extend(flags.map(|(name, it)| {
        (
            format!("(__u32)KFD_IOC_ALLOC_MEM_FLAGS_{name}"),
            it.bits().into(),
        )
    }));
    assert_eq!(complaints(&claims, &[]), "");
}

#[test]
fn the_compiler_objects_to_a_wrong_offset() {
    let wrong = (
        "offsetof(struct drm_amdgpu_cs_chunk_ib, va_start)".to_owned(),
        4,
    );
    assert!(complaints(&[wrong], &[]).contains("va_start"));
}
