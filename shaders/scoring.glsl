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

// The includer defines these.
uint query_storage();
uint corpus_storage();

// Four elements of a row from `depth` on. Past its end they are zeros. Only codes are multiplied, as
// even a factor of one may flush a subnormal.
#define LOADER(name, words, storage) \
    vec4 name(uint row, uint depth, float scale) { \
        vec4 quad = vec4(0); \
        uint at = row * p.row_length + depth; \
        if (p.row_length % 4 != 0) { \
            [[unroll]] for (uint i = 0; i < 4; i++) { \
                if (depth + i < p.row_length) { \
                    quad[i] = ELEMENT_OF(words, storage, at + i); \
                    if (storage == I8) quad[i] *= scale; \
                } \
            } \
        } else if (depth < p.row_length) { \
            quad = QUAD_OF(words, storage, at / 4); \
            if (storage == I8) quad *= scale; \
        } \
        return quad; \
    }

LOADER(load_query, queries, query_storage())
LOADER(load_row, corpus, corpus_storage())

#include "lengths.glsl"

// The rescue. A sum of squares outside 2^-90 to 2^120 may have lost terms or overflowed. That pair is
// summed again with the vector, or for a euclidean distance both, times 2^100 or 2^-100.
const uint SAFE = 0, TINY = 1, HUGE = 2;
const uint LEAST_SAFE = 37u << 23, MOST_SAFE = 247u << 23;
const float UP = 1267650600228229401496703205376.0, DOWN = 1.0 / UP;

// By its bits, a NaN is huge.
uint range_of(float squares) {
    uint bits = floatBitsToUint(squares);
    return bits < LEAST_SAFE ? TINY : bits > MOST_SAFE ? HUGE : SAFE;
}

vec4 brought_in_range(vec4 values, uint range) {
    precise vec4 reduced = values * (range == HUGE ? DOWN : 1.0);
    return range == TINY ? magnified(values, UP) : reduced;
}

// Where a distance is tiny, elements above this are the same on both sides.
const float LEAST_EQUAL = 1.0 / 1024;

// What a row's codes are multiplied by in the rescue.
float rescued_scale(uint row, uint range) {
    float scale = corpus_storage() == I8 ? scales[row] : 1;
    // Then each code is zero or cancels, and must not meet an infinity.
    if (range == TINY && abs(scale) > 2 * LEAST_EQUAL) return 0;
    return brought_in_range(vec4(scale), range).x;
}

// One quad's products or squared differences, and each side's squares. `ranges` are the query's and the row's.
vec3 rescued_terms(uint query, uint row, uint depth, float scale, uvec2 ranges) {
    vec4 stored_a = load_query(query, depth, 1), a = brought_in_range(stored_a, ranges.x);
    precise vec4 b = load_row(row, depth, scale);
    if (corpus_storage() != I8) b = brought_in_range(b, ranges.y);
    if (p.metric == EUCLIDEAN) {
        precise vec4 difference = a - b;
        bvec4 cancels = greaterThan(abs(stored_a), vec4(LEAST_EQUAL));
        a = b = ranges.x == TINY ? mix(difference, vec4(0), cancels) : difference;
    }
    return vec3(dot(a, b), dot(a, a), dot(b, b));
}

float rescued_score(vec3 sums, uint range) {
    precise float cosine = sums.x * inverse_length(sums.y) * inverse_length(sums.z);
    precise float root = sqrt(sums.x), distance = root * (range == HUGE ? UP : DOWN);
    // A subnormal is built from its bits: the count of 2^-149 in it.
    precise float least_bits = root * 562949953421312.0;
    if (range == TINY && least_bits < 8388608.0) distance = uintBitsToFloat(uint(roundEven(least_bits)));
    return p.metric == EUCLIDEAN ? distance : cosine;
}
