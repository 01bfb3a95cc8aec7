#version 450

// Merges pairs of sorted runs. Each candidate finds its own place by a search of the other run.

#include "ranking.glsl"

void main() {
    uint place = own_part() * gl_WorkGroupSize.x + gl_LocalInvocationID.x, run = p.span / 2;
    if (place >= p.count) return;
    uvec2 key = load_key(place);
    uint other = min(((place / run) ^ 1) * run, p.count);
    uint low = other, high = min(other + run, p.count);
    while (low < high) {
        uint middle = (low + high) / 2;
        if (is_better(load_key(middle), key)) low = middle + 1; else high = middle;
    }
    uint ahead = place % run + low - other;
    if (ahead < p.keep) store_key(place / p.span * p.keep + ahead, key);
}
