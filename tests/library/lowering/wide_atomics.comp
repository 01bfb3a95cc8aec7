#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_KHR_memory_scope_semantics : require

layout(binding = 2) buffer Totals { uint64_t total; uint64_t greatest; };
layout(binding = 1) buffer Floats { float floats[]; };
shared uint64_t group_total;
shared float group_sum, group_least;
shared uint ready;

void main() {
    if (LOCAL == 0u) { group_total = 0ul; group_sum = 0; group_least = 1e9; ready = 0u; }
    barrier();
    atomicAdd(total, uint64_t(word(0)));
    atomicMax(greatest, pack64(uvec2(word(1), word(0))));
    atomicAdd(group_total, uint64_t(word(0)));
    atomicAdd(group_sum, float(word(0) & 255u));
    atomicMin(group_least, float(word(1) >> 8) + 1);

    // Waits for the whole group without a barrier.
    atomicAdd(ready, 1u, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsRelease);
    while (atomicLoad(ready, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquire) < GROUP) {}
    put(unpack32(group_total)); put(group_sum); put(group_least);

    uint own = INVOCATION * ROW + column;
    floats[own] = 1.5;
    atomicAdd(floats[own], float(word(0) & 255u));
}
