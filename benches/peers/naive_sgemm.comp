#version 450

// The textbook shader: an invocation for each element, which reads every operand from its buffer.

layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Parameters { uint n; };

void main() {
    uint row = gl_GlobalInvocationID.y, column = gl_GlobalInvocationID.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (uint term = 0; term < n; term++) sum += a[row * n + term] * b[term * n + column];
    c[row * n + column] = sum;
}
