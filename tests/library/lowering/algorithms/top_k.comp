// The five best of 64 candidates, kept sorted in registers by unrolled exchanges.
void main() {
    float scores[5] = float[](-1e9, -1e9, -1e9, -1e9, -1e9);
    uint indices[5] = uint[](0, 0, 0, 0, 0);
    vec4 query = vec4(whole(2), whole(3), whole(4), whole(5));
    for (uint candidate = 0; candidate < 64u; candidate++) {
        float score = dot(query, vec4(uvec4(inputs[candidate * INPUTS + 6u]) >> uvec4(0, 8, 16, 24) & 255u));
        if (score <= scores[4]) continue;
        uint index = candidate;
        [[unroll]] for (uint i = 0; i < 5u; i++) {
            if (score > scores[i]) {
                float lower = scores[i]; scores[i] = score; score = lower;
                uint later = indices[i]; indices[i] = index; index = later;
            }
        }
    }
    [[unroll]] for (uint i = 0; i < 5u; i++) { put(scores[i]); put(indices[i]); }
}
