// What the kernels that shorten each query's list of candidates share.
//
// A key is a rank and an index, and the lesser key is the better. Ranks are scores as integers in
// order of merit, with the two zeros as one and NaN last.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Scores { uint scores[]; };
layout(binding = 1) readonly buffer Indices { uint indices[]; };
layout(binding = 2) writeonly buffer KeptScores { uint kept_scores[]; };
layout(binding = 3) writeonly buffer KeptIndices { uint kept_indices[]; };

layout(push_constant) uniform Parameters {
    uint first_group, groups_per_query;
    // The length of each query's list before and after, and where the first is written.
    uint count, kept_count, first_kept;
    // Each `span` candidates become a sorted run of `keep`. The last of both may be shorter.
    uint span, keep;
    // All ones if a higher score is better.
    uint reversal;
    // Without, a candidate's index is its place in the list.
    uint has_indices;
} p;

const uint SIGN = 0x80000000u, LAST = 0xFFFFFFFFu;

uint own_query() { return (p.first_group + gl_WorkGroupID.x) / p.groups_per_query; }
uint own_part() { return (p.first_group + gl_WorkGroupID.x) % p.groups_per_query; }

uvec2 load_key(uint place) {
    uint at = own_query() * p.count + place, bits = scores[at];
    uint ascending = bits > SIGN ? ~bits : bits | SIGN;
    uint rank = (bits & ~SIGN) > 0x7F800000u ? LAST : ascending ^ p.reversal;
    return uvec2(rank, p.has_indices != 0 ? indices[at] : place);
}

void store_key(uint place, uvec2 key) {
    uint at = p.first_kept + own_query() * p.kept_count + place, ascending = key.x ^ p.reversal;
    kept_scores[at] = key.x == LAST ? 0x7FC00000u : ascending < SIGN ? ~ascending : ascending ^ SIGN;
    kept_indices[at] = key.y;
}

bool is_better(uvec2 a, uvec2 b) { return a.x == b.x ? a.y < b.y : a.x < b.x; }
