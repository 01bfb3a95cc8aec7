// Adds a TERM from each invocation of a team: `size` of them, `stride` apart, both powers of two.
// The team's first invocation gets the sum. The whole work-group must call this, once.

shared TERM terms[gl_WorkGroupSize.x];

TERM team_sum(TERM term, uint size, uint stride) {
    uint own = gl_LocalInvocationIndex, reach = size * stride;
    terms[own] = term;
    for (uint apart = reach / 2; apart >= stride; apart /= 2) {
        barrier();
        if ((own & (reach - 1)) < apart) {
            term += terms[own + apart];
            terms[own] = term;
        }
    }
    return term;
}
