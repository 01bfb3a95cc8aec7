#version 450

// result = alpha * x + y, four elements an invocation. Each buffer is a whole number of quads long.

layout(local_size_x_id = 0) in;

layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) readonly buffer Y { vec4 y[]; };
layout(binding = 2) writeonly buffer Result { vec4 result[]; };

layout(push_constant) uniform Parameters {
    uint first_group, count;
    float alpha;
} p;

void main() {
    uint quad = p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    if (4 * quad >= p.count) return;
    vec4 sum = fma(vec4(p.alpha), x[quad], y[quad]);
    uint left = p.count - 4 * quad;
    if (left >= 4) {
        result[quad] = sum;
    } else {
        result[quad].x = sum.x;
        if (left > 1) result[quad].y = sum.y;
        if (left > 2) result[quad].z = sum.z;
    }
}
