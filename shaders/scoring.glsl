// What the kernels that score queries against a corpus share.

#include "rows.glsl"

const uint DOT = 0, COSINE = 1, EUCLIDEAN = 2;

layout(binding = 0) readonly buffer Queries { uint queries[]; };
layout(binding = 1) readonly buffer Corpus { uint corpus[]; };
layout(binding = 2) readonly buffer Scales { float scales[]; };
// A row for each query from first_query on.
layout(binding = 3) writeonly buffer Scores { float scores[]; };

layout(push_constant) uniform Parameters {
    uint first_group, row_length, rows, team_size, rows_per_group;
    uint first_query, query_count, metric, query_storage, corpus_storage;
} p;

// Zero for a zero vector, and NaN where the squares have overflowed.
float inverse_length(float squares) {
    uint size = floatBitsToUint(squares) & 0x7FFFFFFFu;
    uint inverse = floatBitsToUint(inversesqrt(squares));
    return uintBitsToFloat(size < 0x00800000u ? 0 : size < 0x7F800000u ? inverse : 0x7FC00000u);
}
