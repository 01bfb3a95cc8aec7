#version 450
// The kinds of kernel that make a language model's token, written as its authors write them. KIND chooses one.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

const uint LANES = 32;
layout(local_size_x = LANES) in;

struct Nibbles { float16_t scale; uint16_t pairs[8]; };
struct Bytes { float16_t scale; int16_t pairs[16]; };

layout(binding = 0) readonly buffer W { f16vec4 halves[]; };
layout(binding = 0) readonly buffer W4 { Nibbles nibbles[]; };
layout(binding = 0) readonly buffer W8 { Bytes bytes[]; };
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer X4 { vec4 quads[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform P { uint n; };

shared float partial[LANES];

#define EACH(i, end) for (uint i = lane; i < (end); i += LANES)

void main() {
    uint lane = gl_LocalInvocationID.x, row = gl_WorkGroupID.x, first = row * n;
    float sum = 0;
#if KIND == 0 // A matrix of half floats times a vector.
    EACH(i, n / 4) sum += dot(vec4(halves[first / 4 + i]), quads[i]);
#elif KIND == 1 // The same in blocks of 32 weights of 4 bits, four lanes to a block.
    EACH(i, n / 8) {
        uint block = first / 32 + i / 4, part = i % 4, at = i / 4 * 8 + part;
        uint word = uint(nibbles[block].pairs[2 * part]) | uint(nibbles[block].pairs[2 * part + 1]) << 16;
        vec4 low = vec4(unpack8(word & 0x0f0f0f0fu)) - 8, high = vec4(unpack8(word >> 4 & 0x0f0f0f0fu)) - 8;
        sum += float(nibbles[block].scale) * (dot(low, quads[at]) + dot(high, quads[at + 4]));
    }
#elif KIND == 2 // The same with 8 bits, eight lanes to a block.
    EACH(i, n / 4) {
        uint block = first / 32 + i / 8, at = i % 8 * 2;
        vec4 weights = vec4(unpack8(bytes[block].pairs[at]), unpack8(bytes[block].pairs[at + 1]));
        sum += float(bytes[block].scale) * dot(weights, quads[i]);
    }
#elif KIND == 3 // RMS norm, summed through shared memory.
    EACH(i, n) sum += x[first + i] * x[first + i];
    partial[lane] = sum;
    barrier();
    [[unroll]] for (uint reach = LANES / 2; reach > 0; reach /= 2) {
        if (lane < reach) partial[lane] += partial[lane + reach];
        barrier();
    }
    float scale = inversesqrt(partial[0] / n + 1e-5);
    EACH(i, n) y[first + i] = x[first + i] * scale * x[i];
#elif KIND == 4 // Softmax, with shuffles.
    float top = -1e30;
    EACH(i, n) top = max(top, x[first + i] * 0.125 + x[i]);
    [[unroll]] for (uint mask = 1; mask < LANES; mask *= 2) top = max(top, subgroupShuffleXor(top, mask));
    EACH(i, n) sum += exp(x[first + i] * 0.125 + x[i] - top);
    float share = 1 / subgroupAdd(sum);
    EACH(i, n) y[first + i] = exp(x[first + i] * 0.125 + x[i] - top) * share;
#else // Rotary position embedding.
    EACH(i, n / 2) {
        float angle = 0.25 * row * pow(0.99, float(i)), a = x[first + i], b = x[first + i + n / 2];
        y[first + i] = a * cos(angle) - b * sin(angle);
        y[first + i + n / 2] = a * sin(angle) + b * cos(angle);
    }
#endif
#if KIND <= 2
    sum = subgroupAdd(sum);
    if (lane == 0) y[row] = sum;
#endif
}
