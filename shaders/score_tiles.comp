#version 450
#extension GL_EXT_control_flow_attributes : require

// Scores 64 queries against 64 rows in each work-group, four by four in each invocation.
//
// For the cosine this is normalize, transpose and matmul in one: the lengths are summed from the
// values that are loaded for the product, and divide it at the end.

#include "scoring.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 0) const bool IS_EUCLIDEAN = false;

const uint SIDE = 64, STAGE_QUADS = 4;
// One spare quad spreads the rows over the banks.
const uint PITCH = STAGE_QUADS + 1;

shared vec4 query_stage[SIDE * PITCH];
shared vec4 corpus_stage[SIDE * PITCH];
shared vec2 partial_squares[SIDE * STAGE_QUADS];

uint query_storage() { return p.query_storage; }
uint corpus_storage() { return p.corpus_storage; }

float add_terms(float sum, vec4 a, vec4 b) {
    if (IS_EUCLIDEAN) a = b = a - b;
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// Of one of the tile's queries, and of one of its rows.
vec2 squares_at(uint place) {
    uint at = place * STAGE_QUADS;
    return partial_squares[at] + partial_squares[at + 1] + partial_squares[at + 2] +
           partial_squares[at + 3];
}

// Where an invocation's squares add up to zero and its elements do not, they count as the least normal number.
vec2 with_vanished(vec2 squares, uint query, uint row, uint part) {
    uvec2 bits = floatBitsToUint(squares);
    uvec4 in_query = uvec4(0), in_row = uvec4(0);
    uint end = min(bits.x, bits.y) == 0 ? p.row_length : 0;
    [[dont_unroll]] for (uint depth = 4 * part; depth < end; depth += 4 * STAGE_QUADS) {
        in_query |= floatBitsToUint(load_query(query, depth, 1));
        in_row |= floatBitsToUint(load_row(row, depth, 1));
    }
    bvec2 has_elements = bvec2(in_query << 1 != uvec4(0), in_row << 1 != uvec4(0));
    return uintBitsToFloat(max(bits, uvec2(has_elements) << 23));
}

// Zero is left for a vector of zeros, which is common and needs no rescue.
uint length_range(float squares) { return floatBitsToUint(squares) == 0 ? SAFE : range_of(squares); }

// With no help from the other invocations, so that none waits for it.
void rescue(uint query, uint row, uvec2 ranges) {
    float scale = rescued_scale(row, ranges.y);
    vec3 sums = vec3(0);
    [[dont_unroll]] for (uint depth = 0; depth < p.row_length; depth += 4) {
        sums += rescued_terms(p.first_query + query, row, depth, scale, ranges);
    }
    scores[query * p.rows + row] = rescued_score(sums, ranges.x);
}

void main() {
    uint tile = p.first_group + gl_WorkGroupID.x, own = gl_LocalInvocationID.x;
    uint tiles_down = (p.query_count + SIDE - 1) / SIDE;
    uint top = tile % tiles_down * SIDE, left = tile / tiles_down * SIDE;

    // What this invocation loads. Queries and rows past the edge repeat the last one.
    uint place = own / STAGE_QUADS, part = own % STAGE_QUADS;
    uint query = p.first_query + min(top + place, p.query_count - 1);
    uint row = min(left + place, p.rows - 1);
    float scale = p.corpus_storage == I8 ? scales[row] : 1;

    // What it sums: queries and rows that are 16 apart.
    uint down = own / 16, across = own % 16;
    float sums[16];
    [[unroll]] for (uint i = 0; i < 16; i++) sums[i] = 0;
    vec2 squares = vec2(0);

    for (uint depth = 0; depth < p.row_length; depth += 4 * STAGE_QUADS) {
        vec4 a = load_query(query, depth + 4 * part, 1), b = load_row(row, depth + 4 * part, scale);
        if (!IS_EUCLIDEAN) squares += vec2(dot(a, a), dot(b, b));
        query_stage[place * PITCH + part] = a;
        corpus_stage[place * PITCH + part] = b;
        barrier();
        [[dont_unroll]] for (uint quad = 0; quad < STAGE_QUADS; quad++) {
            vec4 rows[4];
            [[unroll]] for (uint j = 0; j < 4; j++) {
                rows[j] = corpus_stage[(across + 16 * j) * PITCH + quad];
            }
            [[unroll]] for (uint i = 0; i < 4; i++) {
                a = query_stage[(down + 16 * i) * PITCH + quad];
                [[unroll]] for (uint j = 0; j < 4; j++) {
                    sums[4 * i + j] = add_terms(sums[4 * i + j], a, rows[j]);
                }
            }
        }
        barrier();
    }

    vec4 query_factors = vec4(1), row_factors = vec4(1);
    // Two bits for each of the sixteen scores: the range of its query, and that of its row.
    uvec2 ranges = uvec2(0);
    if (IS_EUCLIDEAN) {
        uint least = ~0u, most = 0;
        [[unroll]] for (uint i = 0; i < 16; i++) {
            least = min(least, floatBitsToUint(sums[i]));
            most = max(most, floatBitsToUint(sums[i]));
        }
        [[dont_flatten]] if (least < LEAST_SAFE || most > MOST_SAFE) {
            [[unroll]] for (uint i = 0; i < 16; i++) ranges |= range_of(sums[i]) << (2 * i);
        }
    } else if (p.metric == COSINE) {
        partial_squares[own] = with_vanished(squares, query, row, part);
        barrier();
        [[unroll]] for (uint i = 0; i < 4; i++) {
            squares = vec2(squares_at(down + 16 * i).x, squares_at(across + 16 * i).y);
            query_factors[i] = inverse_length(squares.x);
            row_factors[i] = inverse_length(squares.y);
            ranges.x |= length_range(squares.x) * (0x55u << (8 * i));
            ranges.y |= length_range(squares.y) * (0x01010101u << (2 * i));
        }
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        query = top + down + 16 * (i / 4);
        row = left + across + 16 * (i % 4);
        float score = IS_EUCLIDEAN ? sqrt(sums[i]) : sums[i] * query_factors[i / 4] * row_factors[i % 4];
        if (query < p.query_count && row < p.rows) scores[query * p.rows + row] = score;
    }
    [[dont_unroll]] while (ranges != uvec2(0)) {
        uint i = findLSB(ranges.x | ranges.y) / 2;
        query = top + down + 16 * (i / 4);
        row = left + across + 16 * (i % 4);
        if (query < p.query_count && row < p.rows) rescue(query, row, ranges >> (2 * i) & 3);
        ranges &= ~(3u << (2 * i));
    }
}
