void main() {
    uint x = word(0);
    [[unroll]] for (uint mask = 1; mask < 64u; mask++) put(subgroupShuffleXor(x, mask % gl_SubgroupSize));
    [[dont_unroll]] for (uint mask = 1; mask < 64u; mask *= 2u) put(subgroupShuffleXor(x, mask % gl_SubgroupSize));
    // Among pairs of lanes whose neighbours may be idle.
    bool takes_part = (inputs[(INVOCATION & ~48u) * INPUTS + 1u] & 1u) == 1u;
    put(takes_part ? subgroupShuffleXor(x, 16u) + subgroupShuffleXor(x, 32u % gl_SubgroupSize) : 0u);
    put(gl_SubgroupSize);
}
