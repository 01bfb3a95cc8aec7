#version 450
#extension GL_KHR_shader_subgroup_basic : enable
#extension GL_EXT_buffer_reference : enable
#extension GL_EXT_buffer_reference_uvec2 : enable
// Exact, and changed by any dispatch that is lost, repeated, reordered or given other values.

layout(local_size_x_id = 0) in;
layout(constant_id = 5) const int FACTOR = 1;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
layout(binding = 2) buffer Idle { uint idle[]; };
layout(set = 1, binding = 0) uniform Bias { uint bias; };
layout(push_constant) uniform Parameters { uint addend; float scale; uvec2 address; };

#ifdef ADDRESS
layout(buffer_reference) buffer Far { uint far[]; };
#endif

void main() {
    uint i = gl_GlobalInvocationID.x;
#ifdef ADDRESS
    Far(address).far[i] = 1000 + i;
#else
    y[i] = 3 * y[i] + x[x.length() - 1 - i] * FACTOR + addend + floatBitsToUint(scale) + bias;
#endif
#ifdef SUBGROUP
    y[i] += gl_SubgroupSize;
#endif
}
