#version 450

// The kernel of `gpuderby overhead`: as near to empty as a kernel can be while its answer still
// shows that every dispatch ran, in order and with its own argument.

layout(binding = 0) buffer State { uint state; };
layout(push_constant) uniform Parameters { uint addend; } p;

void main() {
    state = 3 * state + p.addend;
}
