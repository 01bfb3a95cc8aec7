// Powers and a greatest common divisor in 64 bits, some of them the same in all lanes.
uint64_t power(uint64_t base, uint exponent, uint64_t modulus) {
    uint64_t result = 1;
    for (base %= modulus; exponent != 0u; exponent >>= 1) {
        if ((exponent & 1u) == 1u) result = result * base % modulus;
        base = base * base % modulus;
    }
    return result;
}

void main() {
    put(uint(power(word(0), word(2) >> 24, word(3) | 1u)));
    put(uint(power(inputs[2], 100u + gl_WorkGroupID.x, 998244353u)));
    uint64_t a = uint64_t(word(4)) * 360u, b = uint64_t(word(5) >> 20) * 84u;
    while (b != 0u) { uint64_t rest = a % b; a = b; b = rest; }
    put(unpack32(a));
}
