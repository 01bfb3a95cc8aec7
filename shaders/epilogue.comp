#version 450

// Steps that follow a product, as a pass of their own over its f32 sums: four an invocation.

#include "half.glsl"
#include "activation.glsl"
#include "operands.glsl"

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer Source { vec4 source[]; };
layout(binding = 1) readonly buffer Bias { WORD bias[]; };
layout(binding = 2) readonly buffer BatchNorm { WORD batch_norm[]; };
layout(binding = 3) restrict buffer Result { uint result[]; };

layout(push_constant) uniform Parameters {
    uint first_group, count, is_in_place;
    // The channel changes after each `run` elements.
    uint run, channels;
    uint has_bias, has_batch_norm;
    float epsilon;
    uint activation, holds_sums;
} p;

#include "results.glsl"
#include "batch_norm.glsl"

void main() {
    uint quad = p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    if (4 * quad >= p.count) return;
    uvec4 at = four_from(4 * quad, p.count);
    vec4 values;
    if (p.is_in_place != 0) {
        values = load_sums(at);
    } else {
        values = source[quad];
    }
    if ((p.has_bias | p.has_batch_norm) != 0) {
        uvec4 channel = at / p.run % p.channels;
        if (p.has_bias != 0) values += LOAD_EACH(bias, channel);
        if (p.has_batch_norm != 0) values = normalized(values, channel, p.channels);
    }
    store_results(at, p.count - 4 * quad, activate(p.activation, values));
}
