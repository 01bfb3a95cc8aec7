// SPIR-V leaves each of these values undefined, but the invocation must carry on. LLVM would be
// free to delete whatever follows a branch on one.
layout(constant_id = 0) const int ZERO = 0;
shared uint never_written[GROUP];

void survive(uint value) {
    uint steps = 0;
    for (uint rest = value & 3u; rest != 0u; rest--) steps++;
    put(steps == (value & 3u));
}

void main() {
    int zero = ZERO;
    uint unset, unset_array[2];
    survive(word(0) << (zero + 40)); survive(word(0) >> (word(1) | 32u));
    survive(word(0) / zero); survive(word(0) % zero); survive((zero + (1 << 31)) / (zero - 1));
    survive(uint(float(zero) - 1e20)); survive(int(float(zero) / float(zero)));
    survive(bitfieldExtract(word(0), zero + 30, 9)); survive(uvec2(word(0))[zero + 2]);
    survive(unset); survive(unset_array[word(0) & 1u]); survive(never_written[LOCAL]);
}
