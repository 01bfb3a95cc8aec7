#version 450
#extension GL_EXT_control_flow_attributes : require

// A matrix times a vector, or with COLUMNS its transpose, as partial sums in f32. axpy.comp adds them up.
//
// A work-group sums a span of the terms of some outputs. It reads its part of x once, into shared memory.
// An invocation has four outputs, and takes blocks of four by four in turn with others. A run of `lanes`
// invocations reads neighbouring memory.

#include "half.glsl"
#include "operands.glsl"
#include "vectors.glsl"

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer A { WORD a[]; };
layout(binding = 1) readonly buffer X { QUAD x[]; };
layout(binding = 2) writeonly buffer Sums { vec4 sums[]; };

layout(push_constant) uniform Parameters {
    uint first_group, rows, columns, row_stride, a_length;
    // A step of 0 stands for a vector of ones.
    uint x_first, x_step;
    uint span, tiles, lanes;
} p;

FETCHER(fetch_a, a, p.a_length)
VECTOR_READER(read_x, x)
#define TERM vec4
#include "team_sum.glsl"

shared vec4 factors[gl_WorkGroupSize.x];

// Zero beyond the matrix.
mat4 read_block(uint row, uint column) {
    Fetched fetched[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        fetched[i] = NOTHING;
        if (row + i < p.rows) fetched[i] = fetch_a((row + i) * p.row_stride + column + EACH, true);
    }
    mat4 block;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        block[i] = mix(vec4(0), values_of(fetched[i]), lessThan(column + EACH, uvec4(p.columns)));
    }
    return block;
}

void main() {
    uint own = gl_LocalInvocationIndex, runs = gl_WorkGroupSize.x / p.lanes;
    uint group = p.first_group + gl_WorkGroupID.x, part = group / p.tiles, tile = group - part * p.tiles;
#ifdef COLUMNS
    uint outputs = p.columns, quad = tile * p.lanes + own % p.lanes;
    uint all_terms = p.rows, member = own / p.lanes, members = runs, apart = p.lanes;
#else
    uint outputs = p.rows, quad = tile * runs + own / p.lanes;
    uint all_terms = p.columns, member = own % p.lanes, members = p.lanes, apart = 1;
#endif
    uint end = min(all_terms, (part + 1) * p.span);
    vec4 sum = vec4(0);
    for (uint first = part * p.span; first < end; first += 4 * gl_WorkGroupSize.x) {
        uint at = first + 4 * own;
        vec4 read = vec4(1);
        if (at < end && p.x_step != 0) read = read_x(p.x_first + at * p.x_step, p.x_step, end - at);
        barrier();
        factors[own] = read;
        barrier();
        uint blocks = 4 * quad < outputs ? min((end - first + 3) / 4, gl_WorkGroupSize.x) : 0;
        for (uint i = member; i < blocks; i += members) {
#ifdef COLUMNS
            mat4 block = read_block(first + 4 * i, 4 * quad);
#else
            mat4 block = transpose(read_block(4 * quad, first + 4 * i));
#endif
            vec4 factor = factors[i];
            [[unroll]] for (uint term = 0; term < 4; term++) sum = fma(block[term], vec4(factor[term]), sum);
        }
    }
    sum = team_sum(sum, members, apart);
    if (member == 0 && 4 * quad < outputs) sums[part * ((outputs + 3) / 4) + quad] = sum;
}
