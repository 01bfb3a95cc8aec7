struct Sample { vec3 position; bool alive; uint tags[2]; };

const uint PRIMES[40] = uint[](2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79,
    83, 89, 97, 101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151, 157, 163, 167, 173);
const Sample SAMPLES[2] = Sample[](Sample(vec3(1, 2, 3), true, uint[](4, 5)), Sample(vec3(6, 7, 8), false, uint[](9, 10)));

void double_one(inout uint values[3], uint at) { values[at] *= 2u; }

void main() {
    uint sorted[INPUTS];
    for (uint i = 0; i < INPUTS; i++) {
        uint at = i;
        for (; at > 0u && sorted[at - 1u] > word(i); at--) sorted[at] = sorted[at - 1u];
        sorted[at] = word(i);
    }
    for (uint i = 0; i < INPUTS; i++) put(sorted[i]);

    float grid[3][2] = float[3][2](float[](1, 2), float[](3, 4), float[](5, 6));
    grid[word(0) % 3u][word(1) & 1u] = whole(2);
    put(grid[word(3) % 3u][word(4) & 1u]);

    put(PRIMES[word(5) % 40u]);
    Sample chosen = SAMPLES[word(6) & 1u];
    put(chosen.position); put(chosen.alive); put(SAMPLES[word(6) & 1u].tags[word(7) & 1u]);
    put(chosen == SAMPLES[0]);

    // These start as constants, and do not stay so.
    uint passed[3] = uint[](1, 2, 3), replaced[3] = uint[](1, 2, 3);
    double_one(passed, word(0) % 3u);
    if (word(1) < word(2)) replaced = uint[](4, 5, 6);
    put(passed[word(3) % 3u]); put(replaced[word(4) % 3u]);
}
