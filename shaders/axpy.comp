#version 450

// result = alpha * x + beta * y at each of y's own elements, and a copy of y between them. An
// invocation writes four neighbours in memory.
//
// With SUMS, each element of x is the total of some partial sums in f32.

#include "half.glsl"
#include "vectors.glsl"

layout(local_size_x_id = 0) in;

#ifdef SUMS
layout(binding = 0) readonly buffer X { float x[]; };
#else
layout(binding = 0) readonly buffer X { QUAD x[]; };
#endif
layout(binding = 1) readonly buffer Y { QUAD y[]; };
layout(binding = 2) writeonly buffer Result { QUAD result[]; };

layout(push_constant) uniform Parameters {
    uint first_group, count, y_length, y_step, x_first, x_step;
    // With no parts, x is not read.
    uint parts, part_stride;
    uint reads_y, adds_y;
    float alpha, beta;
} p;

vec4 gather_x(uvec4 index) {
    uvec4 at = p.x_first + p.x_step * min(index, uvec4(p.count - 1));
#ifdef SUMS
    vec4 total = vec4(0);
    for (uint part = 0; part < p.parts; part++, at += p.part_stride) {
        total += vec4(x[at.x], x[at.y], x[at.z], x[at.w]);
    }
    return total;
#else
    if (p.y_step == 1 && p.x_step == 1 && index.w < p.count) return widen(x[index.x / 4]);
    return vec4(LOAD_FROM_QUADS(x, at.x), LOAD_FROM_QUADS(x, at.y),
                LOAD_FROM_QUADS(x, at.z), LOAD_FROM_QUADS(x, at.w));
#endif
}

void main() {
    uint quad = p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    if (4 * quad >= p.y_length) return;
    uvec4 at = 4 * quad + uvec4(0, 1, 2, 3), index = at;
    if (p.y_step != 1) {
        index = at / p.y_step;
        index = mix(uvec4(p.count), index, equal(index * p.y_step, at));
    }
    vec4 old = vec4(0), values = vec4(0);
    if (p.reads_y != 0) old = widen(y[quad]);
    if (p.adds_y != 0) values = p.beta * old;
    if (p.parts != 0) values = fma(vec4(p.alpha), gather_x(index), values);
    STORE_QUAD(result, quad, p.y_length - 4 * quad, mix(old, values, lessThan(index, uvec4(p.count))));
}
