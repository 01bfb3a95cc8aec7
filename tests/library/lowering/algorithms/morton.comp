// Interleaved bits, Gray codes, the next word with as many bits set, and distances between bytes.
uint spread(uint x) {
    x &= 0x3ffu;
    x = (x | x << 16) & 0x030000ffu;
    x = (x | x << 8) & 0x0300f00fu;
    x = (x | x << 4) & 0x030c30c3u;
    return (x | x << 2) & 0x09249249u;
}

void main() {
    uint a = word(0), b = word(1), c = word(2) | 1u << 20;
    uint code = spread(a) | spread(b) << 1 | spread(c) << 2;
    put(code); put(31 - findMSB(code ^ c)); put(a ^ a >> 1); put(bitCount(a ^ b));
    uint lowest = c & -c, raised = c + lowest;
    put(raised | (c ^ raised) >> 2 >> findLSB(c));
    put(2u << findMSB(c >> 2)); put((a - 0x01010101u & ~a & 0x80808080u) != 0u);
    put((a & b) + ((a ^ b) >> 1)); put(a + b < a ? ~0u : a + b); put(a > b ? a - b : 0u);
    put(max(a, b) - min(a, b) + c);

    int distance = 0;
    for (int at = 0; at < 32; at += 8) distance += abs(int(bitfieldExtract(a, at, 8)) - int(bitfieldExtract(b, at, 8)));
    put(distance);
    uint gathered = 0;
    for (uint rest = b; rest != 0u; rest &= rest - 1u) gathered = gathered << 1 | a >> findLSB(rest) & 1u;
    put(gathered);
}
