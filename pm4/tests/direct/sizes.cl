#define PLACE(axis) (__builtin_amdgcn_workgroup_id_##axis() | __builtin_amdgcn_workitem_id_##axis())

// The sizes come from hidden arguments or from the dispatch packet, by the code object's version.
kernel void sizes(global uint *to) {
    if (PLACE(x) | PLACE(y) | PLACE(z))
        return;
    constant uint *packet = (constant uint *)__builtin_amdgcn_dispatch_ptr();
    to[0] = __builtin_amdgcn_workgroup_size_x();
    to[1] = __builtin_amdgcn_workgroup_size_y();
    to[2] = __builtin_amdgcn_workgroup_size_z();
    to[3] = packet[3];
    to[4] = packet[4];
    to[5] = packet[5];
    to[6] = packet[7];
}
