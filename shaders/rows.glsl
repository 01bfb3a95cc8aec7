// Rows of f32, f16 or i8 in buffers of 32-bit words, for kernels that read more than one type.

#include "half.glsl"

// How an array is stored: a word holds two to the power of this many elements.
const uint F32 = 0, F16 = 1, I8 = 2;

vec4 unpack_bytes(uint word) { return vec4(ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24); }

float element_in(uint word, uint storage, uint index) {
    if (storage == F32) return uintBitsToFloat(word);
    if (storage == F16) return half_in(word, index);
    return float(int(word << (24 - 8 * (index & 3))) >> 24);
}

#define ELEMENT_OF(words, storage, index) element_in(words[(index) >> storage], storage, index)

// Elements 4 * quad to 4 * quad + 3.
#define QUAD_OF(words, storage, quad) ( \
    storage == F32 ? uintBitsToFloat(uvec4(words[4 * (quad)], words[4 * (quad) + 1], \
                                           words[4 * (quad) + 2], words[4 * (quad) + 3])) : \
    storage == F16 ? unpack_halves(uvec2(words[2 * (quad)], words[2 * (quad) + 1])) : \
                     unpack_bytes(words[quad]))

// Multiplies by a power of two from 2^24 up. A GPU may flush a subnormal factor, so those are rebuilt
// from their bits.
vec4 magnified(vec4 values, float power) {
    uvec4 bits = floatBitsToUint(values), size = bits & 0x7FFFFFFFu;
    // What the last bit of a subnormal, 2^-149, becomes.
    float last_bit = uintBitsToFloat(floatBitsToUint(power) - (149u << 23));
    precise vec4 rebuilt = vec4(size) * last_bit, product = values * power;
    rebuilt = uintBitsToFloat(floatBitsToUint(rebuilt) | (bits ^ size));
    return mix(product, rebuilt, lessThan(size, uvec4(0x00800000u)));
}
