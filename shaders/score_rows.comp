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

uint query, row;
float scale;
// The sum of products or of squared differences, and the sums of each side's squares.
vec3 sums;

uint query_storage() { return CORPUS_STORAGE == I8 ? p.query_storage : CORPUS_STORAGE; }

vec4 query_quad(uint quad) { return QUAD_OF(queries, query_storage(), query * piece_count() + quad); }

void stage(uint first_row, uint end_row) {
    uint own = gl_LocalInvocationID.x, quads = is_ragged() ? 0 : min(piece_count(), STAGED_QUADS);
    for (uint quad = own; quad < quads; quad += gl_WorkGroupSize.x) query_stage[quad] = query_quad(quad);
    if (CORPUS_STORAGE == I8 && first_row + own < end_row) scale_stage[own] = scales[first_row + own];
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

float team_score() {
    if (p.metric == COSINE) {
        add_own_pieces(COSINE);
        vec3 totals = team_sum(sums);
        return totals.x * inverse_length(totals.y) * inverse_length(totals.z);
    }
    if (p.metric == DOT) add_own_pieces(DOT); else add_own_pieces(EUCLIDEAN);
    float total = team_sum(sums.x);
    return p.metric == DOT ? total : sqrt(total);
}

void main() {
    // Groups that follow each other share their rows, which then come from the cache.
    uint group = p.first_group + gl_WorkGroupID.x;
    uint own_query = group % p.query_count;
    uint first_row = group / p.query_count * p.rows_per_group;
    uint end_row = min(first_row + p.rows_per_group, p.rows);
    query = p.first_query + own_query;
    stage(first_row, end_row);
    for (uint next_row = first_row; next_row < end_row; next_row += team_count()) {
        // A team with no row repeats the last one, and stores nothing.
        uint wanted = next_row + own_team();
        row = min(wanted, end_row - 1);
        scale = CORPUS_STORAGE == I8 ? scale_stage[row - first_row] : 1;
        float score = team_score();
        if (own_lane() == 0 && wanted == row) scores[own_query * p.rows + row] = score;
    }
}
