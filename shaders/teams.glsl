// Teams of invocations, each of which reduces one row. A team is a subgroup where SUBGROUPS is
// defined, and otherwise a run of neighbours that meet in shared memory.
//
// The includer declares the push constants `p`, with row_length and team_size. Every invocation of
// a work-group must reach each reduction.

layout(local_size_x_id = 0) in;
// If not zero, the only row length that the kernel takes: a multiple of 128, up to 2048.
layout(constant_id = 1) const uint FIXED_LENGTH = 0;

uint row_length() { return FIXED_LENGTH != 0 ? FIXED_LENGTH : p.row_length; }

// Rows are read in pieces: quads if every row starts on one, and otherwise single elements.
bool is_ragged() { return row_length() % 4 != 0; }
uint piece_count() { return is_ragged() ? row_length() : row_length() / 4; }

#ifdef SUBGROUPS

// Not gl_SubgroupSize, which on some drivers is more than the width that a kernel runs at.
uint team_size() { return gl_WorkGroupSize.x / gl_NumSubgroups; }
uint team_count() { return gl_NumSubgroups; }
uint own_team() { return gl_SubgroupID; }
uint own_lane() { return gl_SubgroupInvocationID; }

vec3 team_sum(vec3 values) { return subgroupAdd(values); }
float team_sum(float value) { return subgroupAdd(value); }
uint team_max(uint value) { return subgroupMax(value); }

#else

// A power of two.
uint team_size() { return FIXED_LENGTH != 0 ? min(32, gl_WorkGroupSize.x / 4) : p.team_size; }
uint team_count() { return gl_WorkGroupSize.x >> findLSB(team_size()); }
uint own_team() { return gl_LocalInvocationID.x >> findLSB(team_size()); }
uint own_lane() { return gl_LocalInvocationID.x & (team_size() - 1); }

#define TREE(name, type, partials, combined) \
    shared type partials[gl_WorkGroupSize.x]; \
    type name(type own) { \
        uint place = gl_LocalInvocationID.x; \
        partials[place] = own; \
        barrier(); \
        for (uint reach = team_size() / 2; reach > 0; reach /= 2) { \
            if (own_lane() < reach) { \
                type other = partials[place + reach]; \
                partials[place] = own = combined; \
            } \
            barrier(); \
        } \
        own = partials[place - own_lane()]; \
        barrier(); \
        return own; \
    }

TREE(team_sum, vec3, partial_triples, own + other)
TREE(team_sum, float, partial_sums, own + other)
TREE(team_max, uint, partial_maxima, max(own, other))

#endif
