// What compilers turn into long sequences: division, divergent loops, a private array, calls, and
// flat addresses.

__attribute__((noinline)) static unsigned long collatz_steps(unsigned value) {
    unsigned long steps = 0;
    for (; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    return steps;
}

__attribute__((noinline)) static void add_to(unsigned *place, unsigned more) { *place += more; }

__attribute__((reqd_work_group_size(128, 1, 1)))
kernel void sequences(global const unsigned long *inputs, global unsigned long *outputs) {
    unsigned id = 128 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x();
    unsigned long a = inputs[2 * id], b = inputs[2 * id + 1];
    global unsigned long *out = outputs + 8 * id;
    out[0] = (unsigned)a / ((unsigned)b | 1);
    out[1] = (int)a % ((int)b & ~1 | 2);
    out[2] = a / (b >> a % 64 | 1);
    out[3] = __builtin_astype(__builtin_astype((unsigned)a, float) / __builtin_astype((unsigned)b, float), unsigned);
    out[4] = __builtin_astype(__builtin_astype(a, double) / __builtin_astype(b, double), unsigned long);
    out[5] = __builtin_astype(__builtin_sqrtf(__builtin_astype((unsigned)a, float)), unsigned);
    out[6] = collatz_steps(a % 100);
    volatile unsigned squares[20];
    for (unsigned i = 0; i < 20; i++) squares[i] = i * i + id;
    local unsigned shared[128];
    unsigned own = 1, *mine = &shared[id % 128];
    *mine = 2;
    add_to(id % 2 ? &own : mine, squares[a % 20]);
    out[7] = 10 * own + *mine;
}
