// Writes down all that each invocation is given: its arguments, the hidden ones, its dispatch packet,
// and what its wave found in its registers. Addresses are followed, since they differ.
#define WORDS 40

kernel void launch(global uint *seen, local uint *dynamic, uint2 pair, char small, ulong large) {
    volatile local uint fixed[4];
    constant uint *hidden = (constant uint *)__builtin_amdgcn_implicitarg_ptr();
    constant uint *packet = (constant uint *)__builtin_amdgcn_dispatch_ptr();
    constant ulong *arguments = (constant ulong *)__builtin_amdgcn_kernarg_segment_ptr();
    uint3 own = (uint3)(__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(), __builtin_amdgcn_workitem_id_z());
    uint3 group = (uint3)(__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(), __builtin_amdgcn_workgroup_id_z());
    uint index = (((group.z * 3 + group.y) * 2 + group.x) * 2 + own.z) * 35 + own.y * 7 + own.x;
    global uint *out = seen + WORDS * index;

    // Indexed by a value that the compiler cannot know, this lives in scratch memory.
    volatile uint spilled[200];
    for (uint i = 0; i < 200; i++) spilled[i] = i * index;
    if (index % 70 == 0) fixed[1] = 11, dynamic[2] = 13;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();

    *out++ = own.x, *out++ = own.y, *out++ = own.z;
    *out++ = group.x, *out++ = group.y, *out++ = group.z;
    *out++ = pair.x, *out++ = pair.y, *out++ = small, *out++ = large, *out++ = large >> 32;
    *out++ = (uint)dynamic, *out++ = fixed[1] + dynamic[2], *out++ = spilled[pair.x + own.x];
    *out++ = __builtin_amdgcn_read_exec(), *out++ = __builtin_amdgcn_read_exec() >> 32;
    // The rounding and denormal bits of the MODE register.
    *out++ = __builtin_amdgcn_s_getreg(1 | 7 << 11);
    // Counts of groups, their sizes and remainders; then the global offsets and the dimensions.
    for (uint i = 0; i < 6; i++) *out++ = hidden[i];
    for (uint i = 10; i < 16; i++) *out++ = hidden[i];
    *out++ = hidden[16] & 0xffff;
    // The packet's dimensions, sizes, and segments.
    *out++ = packet[0] >> 16, *out++ = packet[1], *out++ = packet[2] & 0xffff;
    for (uint i = 3; i < 8; i++) *out++ = packet[i];
    *out++ = ((constant ulong *)packet)[5] == (ulong)arguments;
    *out++ = arguments[0] == (ulong)seen;
}
