// Kernels for the tests. They use compiler built-ins only, so they need no device library.
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define ITEM(axis) __builtin_amdgcn_workitem_id_##axis()
#define SIZED(n) kernel __attribute__((reqd_work_group_size(n, 1, 1)))

static void sync(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

SIZED(64) void nothing(void) {}

SIZED(64) void add(global const uint *from, global uint *to, uint amount) {
    uint i = GROUP(x) * 64 + ITEM(x);
    to[i] = from[i] + amount;
}

// Every invocation reads the same word, which clang does with a scalar load.
SIZED(64) void broadcast(global const uint *restrict from, global uint *restrict to, uint amount) {
    to[GROUP(x) * 64 + ITEM(x)] = from[0] + amount;
}

// Writes each invocation's six coordinates as hexadecimal digits. The grid is 3x2x2 groups of 5x3x2.
kernel __attribute__((reqd_work_group_size(5, 3, 2))) void coordinates(global uint *to) {
    uint group = (GROUP(z) * 2 + GROUP(y)) * 3 + GROUP(x);
    uint item = (ITEM(z) * 3 + ITEM(y)) * 5 + ITEM(x);
    to[group * 30 + item] =
        GROUP(z) << 20 | GROUP(y) << 16 | GROUP(x) << 12 | ITEM(z) << 8 | ITEM(y) << 4 | ITEM(x);
}

// Reverses 256 words through static shared memory, and adds their mirror image from dynamic.
SIZED(256) void mirror(global uint *data, local uint *dynamic) {
    local uint fixed[256];
    uint i = ITEM(x);
    fixed[i] = data[i];
    dynamic[i] = data[i] << 16;
    sync();
    data[i] = fixed[255 - i] + dynamic[i ^ 128];
}

SIZED(64) void endless(global volatile uint *flag) {
    while (*flag == 0) {}
}

// Each invocation fills a table too large for registers, and reads the entry that its word names.
#define LOOK_UP(name, entries)                             \
    SIZED(256) void name(global uint *data) {              \
        volatile uint table[entries];                      \
        uint i = GROUP(x) * 256 + ITEM(x);                 \
        for (uint entry = 0; entry < entries; entry++)     \
            table[entry] = i << 16 | entry;                \
        sync();                                            \
        data[i] = table[data[i] % entries];                \
    }
LOOK_UP(small_table, 100)
LOOK_UP(large_table, 300)
#ifdef HUGE_TABLE
LOOK_UP(huge_table, 40000)
#endif

SIZED(64) void needs_queue(global ulong *to) {
    *to = (ulong)__builtin_amdgcn_queue_ptr();
}
