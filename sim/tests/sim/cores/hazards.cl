// Small kernels with and without hazards. Each takes three arrays of words, of which the first holds
// distinct numbers and the others zeros, and runs as three work-groups of 128.

typedef unsigned uint;

#define KERNEL(name) \
    __attribute__((reqd_work_group_size(128, 1, 1))) \
    kernel void name(global uint *x, global uint *y, global uint *z)
#define T __builtin_amdgcn_workitem_id_x()
#define G __builtin_amdgcn_workgroup_id_x()
#define I (128 * G + T)
#define LOAD(at, order, scope) __scoped_atomic_load_n(at, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define STORE(at, to, order, scope) __scoped_atomic_store_n(at, to, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define ADD(at, more, order, scope) __scoped_atomic_fetch_add(at, more, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define SWAP(at, to, scope) __scoped_atomic_exchange_n(at, to, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_##scope)
// Keeps the compiler from moving an access, and emits nothing.
#define IN_ORDER __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront")

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL(scan) {
    local uint s[128];
    uint sum = s[T] = x[I];
#pragma unroll
    for (uint reach = 1; reach < 128; reach *= 2) {
        barrier();
        if (T >= reach) sum += s[T - reach];
        barrier();
        s[T] = sum;
    }
    y[I] = sum;
}

KERNEL(through_a_buffer) {
    y[I] += x[I];
    barrier();
    uint other = y[128 * G + 127 - T];
    barrier();
    y[I] = 3 * other;
}

KERNEL(histogram) {
    local uint bins[128];
    bins[T] = 0;
    barrier();
    ADD(&bins[x[I] % 128], 1, RELAXED, WRKGRP);
    barrier();
    ADD(&y[T], bins[127 - T], RELAXED, DEVICE);
}

KERNEL(neighbouring_bytes) {
    local unsigned char s[128];
    uint at = T % 32 * 4 + T / 32;
    s[at] = ((global unsigned char *)y)[128 * G + at] = x[I];
    barrier();
    z[I] = s[T];
}

KERNEL(equal_values) {
    local volatile uint s;
    s = y[0] = x[0];
    IN_ORDER;
    z[I] = s + y[T / 128];
}

KERNEL(compare_and_swap_loop) { ADD((global double *)y, (double)x[I], RELAXED, DEVICE); }

KERNEL(first_look) {
    if (x[I] > y[T / 64]) __scoped_atomic_fetch_max(&y[T / 64], x[I], __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

KERNEL(last_group) {
    local uint is_last;
    y[I] = x[I] + y[I ^ 1] * (G == 9);
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    barrier();
    if (T == 0) is_last = ADD(z, 1, ACQ_REL, DEVICE) == 2;
    barrier();
    if (is_last) z[T] = y[T] + y[128 + T];
}

KERNEL(chain_of_groups) {
    if (T != 0) return;
    if (G > 0) while (LOAD(&z[G - 1], ACQUIRE, DEVICE) == 0) {}
    y[G + 1] = y[G] + y[G / 2] + x[G];
    STORE(&z[G], 1, RELEASE, DEVICE);
}

KERNEL(lock_in_a_buffer) {
    if (T % 64 != 0) return;
    while (SWAP(z, 1, DEVICE) != 0) {}
    y[0] += x[I];
    STORE(z, 0, RELEASE, DEVICE);
}

KERNEL(flag_in_lds) {
    local uint flag, data;
    if (T == 0) flag = 0;
    barrier();
    if (T == 127) {
        data = x[G];
        STORE(&flag, 1, RELEASE, WRKGRP);
    } else if (T == 0) {
        while (LOAD(&flag, ACQUIRE, WRKGRP) == 0) {}
        y[G] = data;
    }
}

KERNEL(all_or_none) {
    local uint s[128];
    if (x[G] % 2 != T / 128) return;
    s[T] = x[I];
    barrier();
    y[I] = s[127 - T];
}

KERNEL(read_too_early) {
    local uint s[128];
    s[T] = x[I];
    IN_ORDER;
    y[I] = s[(T + 1) % 128];
}

KERNEL(index_too_early) {
    local uint s[128];
    if (T >= 64) s[T] = T;
    IN_ORDER;
    if (T < 64) y[I] = x[s[T + 64]];
}

KERNEL(write_too_early) {
    local uint s[128];
    s[T] = x[I];
    barrier();
    uint next = s[T == 63 ? 64 : T];
    IN_ORDER;
    s[T] = next + 1;
    barrier();
    y[I] = s[127 - T];
}

KERNEL(two_writers) {
    local uint s;
    s = T;
    barrier();
    y[I] = s;
}

KERNEL(counted_too_early) {
    local uint count;
    if (T == 0) count = 0;
    barrier();
    ADD(&count, x[I], RELAXED, WRKGRP);
    IN_ORDER;
    y[I] = count;
}

KERNEL(reads_the_next_group) { x[I] = x[I + 128]; }

KERNEL(reads_the_last_group) { x[I + 128] = x[I] + 1; }

KERNEL(reads_another_wave) { x[I] = x[I ^ 64] + 1; }

KERNEL(groups_overlap) { y[127 * G + T] = x[I]; }

KERNEL(cleared_while_counted) {
    if (I == 0) y[0] = 7;
    barrier();
    ADD(y, x[I], RELAXED, DEVICE);
}

KERNEL(coherent_but_unordered) {
    STORE(&y[I], x[I], RELAXED, DEVICE);
    z[I] = LOAD(&y[I ^ 64], RELAXED, DEVICE);
}

KERNEL(waits_for_another_flag) {
    if (T != 0) return;
    if (G == 2) {
        while (LOAD(&z[1], ACQUIRE, DEVICE) == 0) {}
        y[2] = y[0];
    } else {
        y[G] = x[G];
        STORE(&z[G], 1, RELEASE, DEVICE);
    }
}

KERNEL(release_without_fence) {
    if (T != 0) return;
    y[G] = x[G];
    IN_ORDER;
    if (ADD(z, 1, ACQUIRE, DEVICE) == 2) z[1] = y[0];
}

KERNEL(acquire_without_fence) {
    if (T != 0) return;
    x[G] = x[G + 8] + 1;
    if (ADD(z, 1, RELEASE, DEVICE) == 2) {
        IN_ORDER;
        z[1] = x[G - 1];
    }
}

KERNEL(never_written) {
    local uint s[256];
    s[T] = x[I];
    barrier();
    y[I] = s[T + 1];
}

KERNEL(wave_returns) {
    if (T >= 64) return;
    y[I] = x[I];
    barrier();
    z[I] = y[I ^ 1];
}

KERNEL(lanes_return) {
    if (T == 127) return;
    y[I] = x[I];
    barrier();
    z[I] = y[I ^ 1];
}

KERNEL(wave_skips) {
    if (T < 64) {
        barrier();
        y[I] = 1;
    }
    barrier();
    z[I] = 1;
}

// The rest are for grids of any size.

KERNEL(float_sums) { ADD((global float *)y + T % 3, 1.0f / x[I], RELAXED, DEVICE); }

KERNEL(private_array) {
    volatile uint table[40];
    table[x[I] % 40] = I;
    y[I] = table[x[I] % 40] + table[G % 40];
}

KERNEL(reads_its_own_bytes) {
    ((global unsigned char *)y)[4 * I + x[I] % 4] = x[I];
    IN_ORDER;
    z[I] = y[I ^ 1];
}

KERNEL(races_late) { y[I] = x[I] + (G % 100 == 99 ? y[I - 128] : 0); }

KERNEL(numbers) { y[I] = I; }

KERNEL(scatters) { z[y[128 * (G ^ 16) + T]] = I; }

KERNEL(scatters_again) { x[z[I]] = I; }

KERNEL(smooths) {
    local uint s[128];
    s[T] = y[I];
    IN_ORDER;
    z[I] = s[T ^ 64];
}

KERNEL(reads_the_clock) {
    y[I] = z[I];
    z[I] = __builtin_readcyclecounter();
}
