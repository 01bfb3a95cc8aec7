// Values of which LLVM knows the high bits. Each line has been compiled wrongly.

void put64(uint64_t value) { put(uvec2(value, value >> 32)); }

void main() {
    int a = int(word(0)), b = int(word(1)) | 1;
    // The quotient of the least number and -1 needs one more bit than either.
    put(int(int16_t(a >> 24) / int16_t(int8_t(b))));
    put64(uint64_t(int64_t(a) / int64_t(b)));
    // Dividends with leading ones.
    put64(uint64_t(int64_t(a)) % 31ul);
    put((word(2) | 0xffffff00u) / (word(3) & 15u | 1u));
    put(int(word(0) >> 25 | 0xffffff80u) / int(int8_t(b)));
    // The high half of `ones` is a constant, but only once it is a register of its own.
    uint64_t ones = ~uint64_t(word(2) ^ word(5)), wide = pack64(uvec2(word(3), word(4)));
    put64((wide | ones) >> (word(6) & 63u));
    put64((wide * wide | ones) * wide);
    // A dividend of 24 bits, whose leading zeros must stay hidden when its leading ones are too.
    put((word(2) >> 8 | 0xc00000u) % (word(3) % 9u + 1u));
}
