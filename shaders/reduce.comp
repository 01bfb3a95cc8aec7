#version 450

// One level of a dot product or a norm. Each work-group sums a span into four floats, which the next
// level adds up in turn. The last level is one work-group, and writes the answer.

#include "half.glsl"
#include "vectors.glsl"

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer X { QUAD x[]; };
layout(binding = 1) readonly buffer Y { QUAD y[]; };
layout(binding = 2) writeonly buffer Result { vec4 result[]; };

const uint PRODUCTS = 0, SQUARES = 1, PARTIAL_SUMS = 2;

layout(push_constant) uniform Parameters {
    uint first_group, count, quads_each;
    uint x_first, x_step, y_first, y_step;
    uint terms, is_last, is_norm;
} p;

VECTOR_READER(read_x, x)
VECTOR_READER(read_y, y)
#define TERM vec4
#include "team_sum.glsl"

// Blue's method: small, middling and large numbers have a sum each, scaled so that 2^30 squares
// neither overflow nor underflow. These are 2^80, 2^-80, and the bits of 2^-40 and of 2^40.
const float UP = 1208925819614629174706176.0, DOWN = 1.0 / UP;
const uint SMALL = 0x2B800000u, LARGE = 0x53800000u;

vec4 squares(vec4 values) {
    // By its bits, a NaN is large.
    uvec4 size = floatBitsToUint(values) & 0x7FFFFFFFu;
    bvec4 is_small = lessThan(size, uvec4(SMALL)), is_large = greaterThan(size, uvec4(LARGE));
    precise vec4 scaled = values * mix(mix(vec4(1), vec4(UP), is_small), vec4(DOWN), is_large);
    precise vec4 squared = scaled * scaled;
    vec4 none = vec4(0);
    return vec4(sum_of(mix(none, squared, is_small)),
                sum_of(mix(mix(squared, none, is_small), none, is_large)),
                sum_of(mix(none, squared, is_large)), 0);
}

float norm(vec3 sums) {
    vec2 pair = sums.yx;
    float scale = 1;
    if (floatBitsToUint(sums.z) != 0) {
        pair = sums.zy;
        scale = UP;
    } else if (floatBitsToUint(sums.y) == 0) {
        pair = vec2(sums.x, 0);
        scale = DOWN;
    }
    precise float root = sqrt(pair.x + pair.y * DOWN * DOWN) * scale;
    return root;
}

void main() {
    uint group = p.first_group + gl_WorkGroupID.x;
    uint at = 4 * (group * p.quads_each * gl_WorkGroupSize.x + gl_LocalInvocationIndex);
    vec4 sums = vec4(0);
    for (uint i = 0; i < p.quads_each && at < p.count; i++, at += 4 * gl_WorkGroupSize.x) {
        vec4 values = read_x(p.x_first + at * p.x_step, p.x_step, p.count - at);
        if (p.terms == PRODUCTS) {
            sums = fma(values, read_y(p.y_first + at * p.y_step, p.y_step, p.count - at), sums);
        } else if (p.terms == SQUARES) {
            sums += squares(values);
        } else {
            sums += values;
        }
    }
    sums = team_sum(sums, gl_WorkGroupSize.x, 1);
    if (gl_LocalInvocationIndex != 0) return;
    if (p.is_last == 0) {
        result[group] = sums;
    } else {
        result[0].x = p.is_norm != 0 ? norm(sums.xyz) : sum_of(sums);
    }
}
