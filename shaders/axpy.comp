#version 450

// result = alpha * x + y, four elements an invocation.

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Y { float y[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };
// The same buffers again, for 128-bit loads and stores.
layout(binding = 0) readonly buffer XQuads { vec4 x_quads[]; };
layout(binding = 1) readonly buffer YQuads { vec4 y_quads[]; };
layout(binding = 2) writeonly buffer ResultQuads { vec4 result_quads[]; };

layout(push_constant) uniform Parameters {
    uint first_group, count;
    float alpha;
} p;

void main() {
    uint quad = p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    if (quad < p.count / 4) {
        result_quads[quad] = fma(vec4(p.alpha), x_quads[quad], y_quads[quad]);
    } else if (quad == p.count / 4) {
        for (uint i = 4 * quad; i < p.count; i++) {
            result[i] = fma(p.alpha, x[i], y[i]);
        }
    }
}
