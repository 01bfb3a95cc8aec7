// What the generated kernels of `map` share with map_step.comp. An invocation computes one pack: the
// elements in 16 bytes of the expression's type. Arrays are declared as `uvec4 name[]`.

#extension GL_EXT_control_flow_attributes : require

#include "activation.glsl"
#include "half.glsl"

layout(local_size_x_id = 0) in;

layout(push_constant) uniform Parameters {
    // The axes of the result, the fastest first.
    uvec4 sizes[2];
    uint first_group, count;
    // Only for map_step.comp.
    uint kind, first, second;
} p;

#ifdef HALF
const bool IS_HALF = true;
const uint QUADS = 2;
#else
const bool IS_HALF = false;
const uint QUADS = 1;
#endif
const uint PACK = 4 * QUADS;
#define Pack vec4[QUADS]
#define EACH_PART [[unroll]] for (uint part = 0; part < QUADS; part++)

uint own_pack() { return p.first_group * gl_WorkGroupSize.x + gl_GlobalInvocationID.x; }

// Where an array that varies along the axes of `mask` keeps the values for a quad of the result.
uvec4 places(uint quad, uint rank, uint mask) {
    uvec4 rest = min(4 * quad + uvec4(0, 1, 2, 3), p.count - 1), place = uvec4(0);
    uvec4 near = p.sizes[0], far = p.sizes[1];
    uint stride = 1;
    for (uint axis = 1; axis < rank; axis++) {
        uvec4 outer = rest / near.x;
        if ((mask & 1) != 0) {
            place += (rest - outer * near.x) * stride;
            stride *= near.x;
        }
        rest = outer;
        mask >>= 1;
        near = uvec4(near.yzw, far.x);
        far = far.yzwx;
    }
    return place + rest * (stride * (mask & 1));
}

#define ELEMENT(name, is_half, at) \
    ((is_half) ? half_in(name[at >> 3][(at >> 1) & 3], at) : uintBitsToFloat(name[at >> 2][at & 3]))

#define LOAD_WHOLE(into, name, is_half, pack, rank, mask) \
    if (is_half) { \
        uvec4 words = name[pack]; \
        EACH_PART into[part] = unpack_halves(part == 0 ? words.xy : words.zw); \
    } else { \
        EACH_PART into[part] = uintBitsToFloat(name[QUADS * pack + part]); \
    }

#define LOAD_ROWS(into, name, is_half, pack, rank, mask) { \
    uint own = places(QUADS * pack, rank, mask).x / PACK; \
    LOAD_WHOLE(into, name, is_half, own, rank, mask) \
}

#define LOAD_REPEATED(into, name, is_half, pack, rank, mask) { \
    uint at = places(QUADS * pack, rank, mask).x; \
    float value = ELEMENT(name, is_half, at); \
    EACH_PART into[part] = vec4(value); \
}

#define LOAD_GATHERED(into, name, is_half, pack, rank, mask) \
    EACH_PART { \
        uvec4 at = places(QUADS * pack + part, rank, mask); \
        into[part] = vec4(ELEMENT(name, is_half, at.x), ELEMENT(name, is_half, at.y), \
                          ELEMENT(name, is_half, at.z), ELEMENT(name, is_half, at.w)); \
    }

#define STORE_WORDS(name, at, left, values) { \
    uvec4 words = values; \
    if (left > 3) { \
        name[at] = words; \
    } else { \
        if (left > 0) name[at].x = words.x; \
        if (left > 1) name[at].y = words.y; \
        if (left > 2) name[at].z = words.z; \
    } \
}

#define STORE_PACK(name, is_half, pack, values) \
    if (is_half) { \
        int left = int(p.count - PACK * pack + 1) >> 1; \
        STORE_WORDS(name, pack, left, uvec4(pack_halves(values[0]), pack_halves(values[QUADS - 1]))) \
    } else { \
        EACH_PART { \
            int left = int(p.count - PACK * pack - 4 * part); \
            STORE_WORDS(name, QUADS * pack + part, left, floatBitsToUint(values[part])) \
        } \
    }

// `precise` keeps a driver from merging steps: x - x is not 0 when x is infinite.
vec4 add(vec4 a, vec4 b) { precise vec4 result = a + b; return result; }
vec4 subtract(vec4 a, vec4 b) { precise vec4 result = a - b; return result; }
vec4 multiply(vec4 a, vec4 b) { precise vec4 result = a * b; return result; }

// Drivers multiply by the reciprocal, which is flushed to zero for a huge divisor.
vec4 divide(vec4 a, vec4 b) {
    vec4 scale = mix(vec4(1.0), vec4(1.0 / 16.0), greaterThan(abs(b), vec4(1e37)));
    precise vec4 result = (a * scale) / (b * scale);
    return result;
}

// GLSL leaves the rest undefined at NaN and outside their domains, so those are told by their bits.
const uint INFINITY = 0x7f800000u, QUIET_NAN = 0x7fc00000u, SIGN = 0x80000000u;

vec4 unless(vec4 value, bvec4 condition, uint bits) {
    return uintBitsToFloat(mix(floatBitsToUint(value), uvec4(bits), condition));
}

vec4 unless_nan(vec4 value, vec4 x) {
    return unless(value, greaterThan(floatBitsToUint(x) & ~SIGN, uvec4(INFINITY)), QUIET_NAN);
}

vec4 unless_negative_or_nan(vec4 value, vec4 x) {
    return unless(unless_nan(value, x), greaterThan(floatBitsToUint(x), uvec4(SIGN)), QUIET_NAN);
}

vec4 minimum(vec4 a, vec4 b) { return unless_nan(unless_nan(min(a, b), a), b); }
vec4 maximum(vec4 a, vec4 b) { return unless_nan(unless_nan(max(a, b), a), b); }
vec4 exponential(vec4 x) { return unless_nan(exp(x), x); }
vec4 square_root(vec4 x) { return unless_negative_or_nan(sqrt(x), x); }

vec4 logarithm(vec4 x) {
    uvec4 exponent = floatBitsToUint(x) & INFINITY;
    vec4 result = unless(log(x), equal(exponent, uvec4(0)), SIGN | INFINITY);
    return unless_negative_or_nan(unless(result, equal(exponent, uvec4(INFINITY)), INFINITY), x);
}
