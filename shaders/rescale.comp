#version 450
#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif

// Divides each row by its length or, with QUANTIZE, by a 127th of its largest magnitude.

layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };
#ifdef QUANTIZE
layout(binding = 2) writeonly buffer Scales { float scales[]; };
#endif

layout(push_constant) uniform Parameters {
    // A group has a multiple of four rows, so no two groups share a word of the result.
    uint first_group, row_length, rows, team_size, rows_per_group;
    uint storage, result_storage;
} p;

#include "rows.glsl"
#include "teams.glsl"

// Quads that each invocation keeps in registers, so that a row of usual length is read once.
const uint HELD = 8;
vec4 held[HELD];
// If not, every piece is one of the others.
bool uses_held;

shared vec2 row_factors[gl_WorkGroupSize.x];

#define EACH_HELD_PIECE \
    [[unroll]] for (uint turn = 0, piece = own_lane(); turn < HELD; turn++, piece += team_size())
#define EACH_OTHER_PIECE \
    for (uint piece = own_lane() + (uses_held ? HELD * team_size() : 0); piece < piece_count(); \
         piece += team_size())

bool is_held(uint piece) { return uses_held && piece < piece_count(); }

vec4 load_piece(uint at) {
    return is_ragged() ? vec4(ELEMENT_OF(x, p.storage, at), 0, 0, 0) : QUAD_OF(x, p.storage, at);
}

// As integers, magnitudes keep their order, and a NaN is the largest.
uint larger(uint largest, vec4 quad) {
    uvec4 sizes = floatBitsToUint(quad) & 0x7FFFFFFFu;
    return max(largest, max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
}

#ifdef QUANTIZE

// Below this a scale would be subnormal.
const uint LEAST_MAGNITUDE = 0x04000000u;

// The row's scale, and whether codes come of dividing by it.
vec2 find_factors(uint start, uint largest) {
    if (largest < LEAST_MAGNITUDE) return vec2(0);
    return vec2(uintBitsToFloat(largest) / 127, largest < 0x7F800000u);
}

vec4 rescaled(vec4 quad, vec2 factors) { return factors.y != 0 ? roundEven(quad / factors.x) : vec4(0); }

vec4 rescaled_held(vec4 quad, vec2 factors) { return rescaled(quad, factors); }

uint first_word(vec4 quad) {
    uvec4 bytes = (uvec4(ivec4(quad)) & 0xFFu) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

void store_quad(uint at, vec4 quad) { result[at] = first_word(quad); }

#else

// In a row that needs a unit above 2^64, subnormal elements matter. It is read again, with care.
bool is_tiny(float unit) { return unit > 18446744073709551616.0; }

vec4 product(vec4 quad, float factor) {
    precise vec4 exact = quad * factor;
    return exact;
}

vec4 near_one(vec4 quad, float unit) {
    [[dont_flatten]] if (is_tiny(unit)) return magnified(quad, unit);
    return product(quad, unit);
}

float squares_of(vec4 quad) { return dot(quad, quad); }

// A power of two that keeps the squares in range, and the inverse of the length that it leaves.
vec2 find_factors(uint start, uint largest) {
    float unit = uintBitsToFloat((254 - clamp(largest >> 23, 1, 253)) << 23), squares = 0;
    EACH_HELD_PIECE squares += squares_of(product(held[turn], unit));
    if (largest != 0 && is_tiny(unit)) {
        uses_held = false;
        squares = 0;
    }
    EACH_OTHER_PIECE squares += squares_of(near_one(load_piece(start + piece), unit));
    squares = team_sum(squares);
    return vec2(unit, floatBitsToUint(squares) == 0 ? 0 : inversesqrt(squares));
}

vec4 rescaled_held(vec4 quad, vec2 factors) { return product(product(quad, factors.x), factors.y); }
vec4 rescaled(vec4 quad, vec2 factors) { return product(near_one(quad, factors.x), factors.y); }

uint first_word(vec4 quad) {
    return p.result_storage == F32 ? floatBitsToUint(quad.x) : pack_halves(quad).x;
}

void store_quad(uint at, vec4 quad) {
    if (p.result_storage == F32) {
        [[unroll]] for (uint i = 0; i < 4; i++) result[4 * at + i] = floatBitsToUint(quad[i]);
    } else {
        uvec2 words = pack_halves(quad);
        result[2 * at] = words.x;
        result[2 * at + 1] = words.y;
    }
}

#endif

// Where rows share words, the whole group stores them, a word to an invocation.
void store_ragged_rows(uint first_row, uint end_row) {
    uint per_word = 1 << p.result_storage, end = end_row * row_length();
    uint at = first_row * row_length() + gl_LocalInvocationID.x * per_word;
    for (; at < end; at += gl_WorkGroupSize.x * per_word) {
        vec4 values = vec4(0);
        [[dont_unroll]] for (uint i = at + per_word; i-- > at;) {
            uint element = min(i, end - 1);
            vec2 factors = row_factors[element / row_length() - first_row];
            values = vec4(rescaled(vec4(ELEMENT_OF(x, p.storage, element)), factors).x, values.xyz);
        }
        result[at >> p.result_storage] = first_word(values);
    }
}

void main() {
    uint first_row = (p.first_group + gl_WorkGroupID.x) * p.rows_per_group;
    uint end_row = min(first_row + p.rows_per_group, p.rows);
    for (uint next_row = first_row; next_row < end_row; next_row += team_count()) {
        // A team with no row repeats the last one, and stores nothing.
        uint wanted = next_row + own_team(), row = min(wanted, end_row - 1);
        uint start = row * piece_count(), largest = 0;
        uses_held = !is_ragged();
        EACH_HELD_PIECE held[turn] = is_held(piece) ? QUAD_OF(x, p.storage, start + piece) : vec4(0);
        EACH_HELD_PIECE largest = larger(largest, held[turn]);
        EACH_OTHER_PIECE largest = larger(largest, load_piece(start + piece));
        vec2 factors = find_factors(start, team_max(largest));

        if (wanted == row && own_lane() == 0) {
            row_factors[row - first_row] = factors;
#ifdef QUANTIZE
            scales[row] = factors.x;
#endif
        }
        if (wanted == row && !is_ragged()) {
            EACH_HELD_PIECE if (is_held(piece)) store_quad(start + piece, rescaled_held(held[turn], factors));
            EACH_OTHER_PIECE store_quad(start + piece, rescaled(load_piece(start + piece), factors));
        }
    }
    if (is_ragged()) {
        barrier();
        store_ragged_rows(first_row, end_row);
    }
}
