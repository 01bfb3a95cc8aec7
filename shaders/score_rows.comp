#version 450
#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif

// Scores with a team for each pair of a query and a row. It reads the corpus once for each query.

#include "scoring.glsl"
#include "teams.glsl"

layout(constant_id = 2) const uint CORPUS_STORAGE = 0;

// What a work-group's teams would otherwise each read again: the start of its query, and its scales.
const uint STAGED_QUADS = 512;
shared vec4 query_stage[STAGED_QUADS];
shared float scale_stage[gl_WorkGroupSize.x];
#ifndef SUBGROUPS
shared uint has_unsafe_row;
#endif

uint query, row;
float scale;
// The sum of products or of squared differences, and the sums of each side's squares.
vec3 sums;

uint corpus_storage() { return CORPUS_STORAGE; }
uint query_storage() { return CORPUS_STORAGE == I8 ? p.query_storage : CORPUS_STORAGE; }

vec4 query_quad(uint quad) { return QUAD_OF(queries, query_storage(), query * piece_count() + quad); }

void stage(uint first_row, uint end_row) {
    uint own = gl_LocalInvocationID.x, quads = is_ragged() ? 0 : min(piece_count(), STAGED_QUADS);
    for (uint quad = own; quad < quads; quad += gl_WorkGroupSize.x) query_stage[quad] = query_quad(quad);
    if (CORPUS_STORAGE == I8 && first_row + own < end_row) scale_stage[own] = scales[first_row + own];
#ifndef SUBGROUPS
    if (own == 0) has_unsafe_row = 0;
#endif
    barrier();
}

void add_piece(uint metric, uint piece) {
    uint in_corpus = row * piece_count() + piece;
    vec4 a = vec4(0), b = vec4(0);
    if (is_ragged()) {
        a.x = ELEMENT_OF(queries, query_storage(), query * piece_count() + piece);
        b.x = ELEMENT_OF(corpus, CORPUS_STORAGE, in_corpus) * scale;
    } else {
        a = FIXED_LENGTH != 0 || piece < STAGED_QUADS ? query_stage[piece] : query_quad(piece);
        b = QUAD_OF(corpus, CORPUS_STORAGE, in_corpus) * scale;
    }
    sums += vec3(metric == EUCLIDEAN ? dot(a - b, a - b) : dot(a, b), dot(a, a), dot(b, b));
}

// Each call names its metric outright, so that its loop computes no other.
void add_own_pieces(uint metric) {
    sums = vec3(0);
    if (FIXED_LENGTH != 0 && piece_count() % team_size() == 0) {
        [[unroll]] for (uint turn = 0; turn < piece_count() / team_size(); turn++) {
            add_piece(metric, turn * team_size() + own_lane());
        }
    } else {
        for (uint piece = own_lane(); piece < piece_count(); piece += team_size()) {
            add_piece(metric, piece);
        }
    }
}

// Right only if both `squares` are safe.
float team_score(out vec2 squares) {
    if (p.metric == COSINE) {
        add_own_pieces(COSINE);
        vec3 totals = team_sum(sums);
        squares = totals.yz;
        return totals.x * inversesqrt(totals.y) * inversesqrt(totals.z);
    }
    if (p.metric == DOT) add_own_pieces(DOT); else add_own_pieces(EUCLIDEAN);
    float total = team_sum(sums.x);
    squares = vec2(total);
    return p.metric == DOT ? total : sqrt(total);
}

// The same for all that must reach a reduction together.
bool is_true_for_any(bool own) {
#ifdef SUBGROUPS
    return team_max(uint(own)) != 0;
#else
    if (own) atomicOr(has_unsafe_row, 1);
    barrier();
    return has_unsafe_row != 0;
#endif
}

void main() {
    // Groups that follow each other share their rows, which then come from the cache.
    uint group = p.first_group + gl_WorkGroupID.x;
    uint own_query = group % p.query_count;
    uint first_row = group / p.query_count * p.rows_per_group;
    uint end_row = min(first_row + p.rows_per_group, p.rows);
    query = p.first_query + own_query;
    stage(first_row, end_row);
    // A team has no more turns than lanes, so each lane keeps the squares of one.
    vec2 kept = vec2(1);
    for (uint turn = 0, next_row = first_row; next_row < end_row; turn++, next_row += team_count()) {
        // A team with no row repeats the last one, and stores nothing.
        uint wanted = next_row + own_team();
        row = min(wanted, end_row - 1);
        scale = CORPUS_STORAGE == I8 ? scale_stage[row - first_row] : 1;
        vec2 squares;
        float score = team_score(squares);
        if (own_lane() == turn) kept = squares;
        if (own_lane() == 0 && wanted == row) scores[own_query * p.rows + row] = score;
    }

    uint own_ranges = range_of(kept.x) + 4 * range_of(kept.y);
    if (p.metric == DOT || !is_true_for_any(own_ranges != 0)) return;
    for (uint turn = 0, next_row = first_row; next_row < end_row; turn++, next_row += team_count()) {
        row = next_row + own_team();
        uint both = uint(team_sum(own_lane() == turn && row < end_row ? float(own_ranges) : 0.0));
        uvec2 ranges = uvec2(both % 4, both / 4);
        sums = vec3(0);
        if (both != 0) {
            scale = rescued_scale(row, ranges.y);
            [[dont_unroll]] for (uint depth = 4 * own_lane(); depth < p.row_length; depth += 4 * team_size()) {
                sums += rescued_terms(query, row, depth, scale, ranges);
            }
        }
        sums = team_sum(sums);
        if (own_lane() == 0 && both != 0) scores[own_query * p.rows + row] = rescued_score(sums, ranges.x);
    }
}
