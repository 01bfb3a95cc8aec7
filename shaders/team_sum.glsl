// Adds a TERM from each invocation of a team: a run of `size`, a power of two, within the work-group.
// The team's first invocation gets the sum. The whole work-group must call this, once.

shared TERM terms[gl_WorkGroupSize.x];

TERM team_sum(TERM term, uint size) {
    uint own = gl_LocalInvocationIndex;
    terms[own] = term;
    for (uint apart = size / 2; apart > 0; apart /= 2) {
        barrier();
        if ((own & (size - 1)) < apart) {
            term += terms[own + apart];
            terms[own] = term;
        }
    }
    return term;
}
