#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require

// Begins every shader of the corpus. Each invocation draws inputs and fills a row of results.

layout(local_size_x = 8, local_size_y = 4, local_size_z = 2) in;
layout(binding = 0) readonly buffer Inputs { uint inputs[]; };
layout(binding = 1) buffer Results { uint results[]; };

const uint GROUP = 64, ROW = 256, INPUTS = 8;
#define LOCAL gl_LocalInvocationIndex
#define INVOCATION (gl_WorkGroupID.x * GROUP + LOCAL)

uint word(uint n) { return inputs[INVOCATION * INPUTS + n]; }
// A small whole number, with which float arithmetic is exact.
float whole(uint n) { return float(int(word(n % INPUTS) >> (n / INPUTS * 4) & 15u) - 8); }
// A fraction from -1 up to 1.
float real(uint n) { return float(int(word(n)) >> 8) / 8388608.0; }

uint column = 0;
void put(uint value) { results[INVOCATION * ROW + column++] = value; }
void put(int value) { put(uint(value)); }
void put(bool value) { put(uint(value)); }
// The sign of a zero is not promised.
void put(float value) { put(value == 0 ? 0u : floatBitsToUint(value)); }
void put(uvec2 value) { put(value.x); put(value.y); }
void put(uvec4 value) { put(value.xy); put(value.zw); }
void put(vec2 value) { put(value.x); put(value.y); }
void put(vec3 value) { put(value.xy); put(value.z); }
void put(vec4 value) { put(value.xy); put(value.zw); }
#line 1
