// Arrays of f32 or, where HALF is defined, of f16. Arithmetic is in f32 either way.
//
// An f16 array is declared as 32-bit words of two elements, which needs no extension.
//
//   WORD name[];   LOAD(name, index) gives one element.
//   QUAD name[];   widen(name[quad]) gives four, and LOAD_FROM_QUADS(name, index) one.
//                  STORE_QUAD(name, quad, count, values) writes the first `count` of four.

#ifdef MATRIX

uvec2 pack_halves(vec4 values) {
    return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw)));
}

uvec4 half_bits(vec4 values) { return pack_halves(values).xxyy >> uvec4(0, 16, 0, 16) & 0xFFFFu; }

#else

// The f16 nearest to each value, ties to even, as a CPU converts. packHalf2x16 will not do: some
// drivers round it towards zero, and so never overflow.
uvec4 half_bits(vec4 values) {
    uvec4 bits = floatBitsToUint(values);
    uvec4 size = bits & 0x7FFFFFFFu;
    uvec4 normal = min((size - 0x37FFF001u + ((size >> 13) & 1u)) >> 13, uvec4(0x7C00u));
    // Floats just above a half are as far apart as subnormal f16 are, so this addition rounds.
    uvec4 subnormal = floatBitsToUint(uintBitsToFloat(size) + 0.5) - 0x3F000000u;
    uvec4 number = mix(normal, subnormal, lessThan(size, uvec4(0x38800000u)));
    return mix(number, uvec4(0x7E00u), greaterThan(size, uvec4(0x7F800000u))) |
           ((bits >> 16) & 0x8000u);
}

uvec2 pack_halves(vec4 values) {
    uvec4 bits = half_bits(values);
    return bits.xz | (bits.yw << 16);
}

#endif

vec4 unpack_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

// The element of a word that an index of this parity names.
float half_in(uint word, uint index) { return unpackHalf2x16(word >> (16 * (index & 1))).x; }

#ifdef HALF

#define WORD uint
#define QUAD uvec2
#define LOAD(name, index) half_in(name[(index) >> 1], index)
#define LOAD_FROM_QUADS(name, index) half_in(name[(index) >> 2][((index) >> 1) & 1], index)
vec4 widen(uvec2 quad) { return unpack_halves(quad); }
uvec2 narrow(vec4 values) { return pack_halves(values); }
// What values become by being stored.
vec4 as_stored(vec4 values) { return unpack_halves(pack_halves(values)); }

// An odd count also writes the rest of the last word, so it must end the array.
#define STORE_QUAD(name, quad, count, values) { \
    uvec2 stored = pack_halves(values); \
    if ((count) > 2) name[quad] = stored; else name[quad].x = stored.x; \
}

#else

#define WORD float
#define QUAD vec4
#define LOAD(name, index) name[index]
#define LOAD_FROM_QUADS(name, index) name[(index) >> 2][(index) & 3]
vec4 widen(vec4 quad) { return quad; }
vec4 narrow(vec4 values) { return values; }
vec4 as_stored(vec4 values) { return values; }

#define STORE_QUAD(name, quad, count, values) { \
    vec4 stored = values; \
    if ((count) > 3) { \
        name[quad] = stored; \
    } else { \
        name[quad].x = stored.x; \
        if ((count) > 1) name[quad].y = stored.y; \
        if ((count) > 2) name[quad].z = stored.z; \
    } \
}

#endif
