// Kernels for the node's tests. All take the same arguments, and run in groups of 64.

typedef unsigned uint;

#define KERNEL(name) \
    __attribute__((reqd_work_group_size(64, 1, 1))) \
    kernel void name(global const uint *restrict x, global uint *restrict y, uint k)
#define LANE __builtin_amdgcn_workitem_id_x()
#define INDEX (__builtin_amdgcn_workgroup_id_x() * 64 + LANE)

KERNEL(add) { y[INDEX] = x[INDEX] + k; }

// Reads x through the scalar cache.
KERNEL(broadcast) { y[INDEX] = x[0] + k; }

KERNEL(reverse) {
    local uint group[64];
    group[LANE] = x[INDEX];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    y[INDEX] = group[63 - LANE] + k;
}

// Takes its group size from the hidden arguments.
kernel void add_any_size(global const uint *restrict x, global uint *restrict y, uint k) {
    uint index = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + LANE;
    y[index] = x[index] + k;
}

KERNEL(spill) {
    volatile uint table[64];
    table[LANE] = x[INDEX];
    y[INDEX] = table[LANE] + k;
}

KERNEL(endless) {
    while (k != 0) ((volatile global uint *)y)[INDEX] = k;
}
