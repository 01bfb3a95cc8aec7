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

// Four elements of a row from `depth` on. Past its end they are zeros.
#define LOADER(name, words, storage) \
    vec4 name(uint row, uint depth, float scale) { \
        vec4 quad = vec4(0); \
        uint at = row * p.row_length + depth; \
        if (p.row_length % 4 != 0) { \
            [[unroll]] for (uint i = 0; i < 4; i++) { \
                if (depth + i < p.row_length) quad[i] = ELEMENT_OF(words, storage, at + i) * scale; \
            } \
        } else if (depth < p.row_length) { \
            quad = QUAD_OF(words, storage, at / 4) * scale; \
        } \
        return quad; \
    }

LOADER(load_query, queries, p.query_storage)
LOADER(load_row, corpus, p.corpus_storage)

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
    if (!IS_EUCLIDEAN && p.metric == COSINE) {
        partial_squares[own] = squares;
        barrier();
        [[unroll]] for (uint i = 0; i < 4; i++) {
            query_factors[i] = inverse_length(squares_at(down + 16 * i).x);
            row_factors[i] = inverse_length(squares_at(across + 16 * i).y);
        }
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        query = top + down + 16 * (i / 4);
        row = left + across + 16 * (i % 4);
        float score = IS_EUCLIDEAN ? sqrt(sums[i]) : sums[i] * query_factors[i / 4] * row_factors[i % 4];
        if (query < p.query_count && row < p.rows) scores[query * p.rows + row] = score;
    }
}
