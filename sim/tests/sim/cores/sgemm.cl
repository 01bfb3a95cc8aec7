// c = a b for square matrices whose size is a multiple of 128. A work-item keeps 8 x 8 sums.

typedef float float4 __attribute__((ext_vector_type(4)));

#define TILE 128
#define DEPTH 8

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__attribute__((reqd_work_group_size(16, 16, 1)))
kernel void sgemm(global const float *a, global const float *b, global float *c, unsigned n) {
    local float4 left[DEPTH][TILE / 4], right[DEPTH][TILE / 4];
    unsigned x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y();
    unsigned column = TILE * __builtin_amdgcn_workgroup_id_x();
    unsigned row = TILE * __builtin_amdgcn_workgroup_id_y();
    unsigned step = y / 2, quad = y % 2 * 16 + x;
    float4 sums[8][2] = {0};
    for (unsigned depth = 0; depth < n; depth += DEPTH) {
        global const float *from = a + (row + 4 * quad) * n + depth + step;
        left[step][quad] = (float4){from[0], from[n], from[2 * n], from[3 * n]};
        right[step][quad] = *(global const float4 *)(b + (depth + step) * n + column + 4 * quad);
        barrier();
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
#pragma unroll
            for (int i = 0; i < 16; i++)
                sums[i / 2][i % 2] += left[k][i / 8 * 16 + y][i / 2 % 4] * right[k][i % 2 * 16 + x];
        barrier();
    }
#pragma unroll
    for (int i = 0; i < 16; i++) {
        unsigned at = (row + i / 8 * 64 + 4 * y + i / 2 % 4) * n + column + i % 2 * 64 + 4 * x;
        *(global float4 *)(c + at) = sums[i / 2][i % 2];
    }
}
