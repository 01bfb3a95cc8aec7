#version 450

// A matrix times a vector, as `parts` partial sums of each element in f32. axpy.comp adds them up.

#include "half.glsl"
#include "vectors.glsl"

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer A { QUAD a[]; };
layout(binding = 1) readonly buffer X { QUAD x[]; };
#ifdef COLUMNS
layout(binding = 2) writeonly buffer Sums { vec4 sums[]; };
#else
layout(binding = 2) writeonly buffer Sums { float sums[]; };
#endif

layout(push_constant) uniform Parameters {
    uint first_group, rows, columns, row_stride;
    // A step of 0 stands for a vector of ones.
    uint x_first, x_step;
    uint parts, part_stride, team_size;
} p;

VECTOR_READER(read_a, a)

#ifdef COLUMNS

// The transposed product. An invocation sums four columns, over every row of its part. Parts take
// rows in turn, so that neighbours read neighbouring memory even where rows are short.
void main() {
    uint own = p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    uint quads = p.part_stride / 4, part = own / quads, column = 4 * (own - part * quads);
    if (part >= p.parts) return;
    vec4 sum = vec4(0);
    for (uint row = part; row < p.rows; row += p.parts) {
        uint at = p.x_first + row * p.x_step;
        float factor = 1;
        if (p.x_step != 0) factor = LOAD_FROM_QUADS(x, at);
        sum = fma(vec4(factor), read_a(row * p.row_stride + column, 1, p.columns - column), sum);
    }
    sums[own] = sum;
}

#else

VECTOR_READER(read_x, x)
#define TERM float
#include "team_sum.glsl"

// A team sums one part of one row. Parts take runs of a quad for each member in turn.
void main() {
    uint member = gl_LocalInvocationIndex & (p.team_size - 1);
    uint team = (p.first_group + gl_WorkGroupID.x) * (gl_WorkGroupSize.x / p.team_size) +
                gl_LocalInvocationIndex / p.team_size;
    uint row = team / p.parts, part = team - row * p.parts;
    uint end = row < p.rows ? p.columns : 0;
    vec4 sum = vec4(0);
    for (uint at = 4 * (part * p.team_size + member); at < end; at += 4 * p.parts * p.team_size) {
        sum = fma(read_a(row * p.row_stride + at, 1, end - at),
                  read_x(p.x_first + at * p.x_step, p.x_step, end - at), sum);
    }
    float total = team_sum(sum_of(sum), p.team_size);
    if (member == 0 && row < p.rows) sums[part * p.part_stride + row] = total;
}

#endif
