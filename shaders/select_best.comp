#version 450

// Keeps the best of each span of candidates, in order. A bitonic network sorts short runs, and then
// the better half of each pair of runs goes on, until one is left.

#include "ranking.glsl"

// The span is a power of two up to this.
shared uvec2 keys[1024];

void put_in_order(uint first, uint second) {
    uvec2 a = keys[first], b = keys[second];
    if (is_better(b, a)) {
        keys[first] = b;
        keys[second] = a;
    }
}

#define EACH_OF(count) for (uint i = gl_LocalInvocationID.x; i < (count); i += gl_WorkGroupSize.x)

// Of blocks that hold `size` places and start `pitch` apart, place `i` in all.
uint spread(uint i, uint size, uint pitch) {
    return (i >> findLSB(size)) * pitch + (i & (size - 1));
}

// Sorts bitonic runs that start `pitch` apart.
void clean(uint run, uint pitch) {
    uint pairs = (p.span >> findLSB(pitch)) * run / 2;
    for (uint reach = run / 2; reach > 0; reach /= 2) {
        EACH_OF(pairs) {
            uint first = spread(spread(i, reach, 2 * reach), run, pitch);
            put_in_order(first, first + reach);
        }
        barrier();
    }
}

void main() {
    uint start = own_part() * p.span, count = min(p.span, p.count - start);
    EACH_OF(p.span) keys[i] = i < count ? load_key(start + i) : uvec2(LAST);
    barrier();

    // Sorted runs of `run` keys start `pitch` apart. They double until they hold what is kept.
    uint run = 1;
    for (uint pitch = 1; pitch < p.span; pitch *= 2) {
        EACH_OF((p.span >> findLSB(pitch)) * run / 2) {
            uint first = spread(i, run, 2 * pitch);
            put_in_order(first, (first ^ (run - 1)) + pitch);
        }
        barrier();
        // Each of the two is now bitonic, and the first has the better keys.
        bool keeps_both = run < p.keep;
        clean(run, keeps_both ? pitch : 2 * pitch);
        if (keeps_both) run *= 2;
    }
    EACH_OF(min(p.keep, count)) store_key(own_part() * p.keep + i, keys[i]);
}
