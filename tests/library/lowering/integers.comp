void main() {
    uint a = word(0), b = word(1), n = word(2) & 31u, divisor = (b >> n) | 1u;
    int x = int(a), y = int(b);
    put(a + b); put(a - b); put(a * b); put(-x); put(~a); put(a & b); put(a | b); put(a ^ b);
    put(a / divisor); put(a % divisor); put(a / 7u); put(x / 7);
    put(x / ((y >> n) * 2 + 3)); put((x & 0xffffff) % (int(n) + 1));
    // Operands that are known to be short tempt a compiler to divide in floating point.
    put((a & 0xffffu | 0xff0000u) / (n + 1u)); put((a & 0xffffu | 0xff0000u) % ((b & 3u) + 3u));
    put(a << n); put(a >> n); put(x >> n);
    put(a < b); put(a <= b); put(a > b); put(a >= b); put(a == b); put(a != b);
    put(x < y); put(x <= y); put(x > y); put(x >= y);
    put(min(a, b)); put(max(a, b)); put(min(x, y)); put(max(x, y)); put(abs(x)); put(sign(x));
    put(clamp(a, 1000u, 0x90000000u)); put(clamp(x, -1000, 1 << 30));
    put(bitCount(a)); put(bitfieldReverse(a)); put(findLSB(a << n)); put(findMSB(a >> n)); put(findMSB(x >> n));

    int offset = int(n), count = int(word(3) % (33u - n));
    put(bitfieldExtract(a, offset, count)); put(bitfieldExtract(x, offset, count));
    put(bitfieldInsert(a, b, offset, min(count, 31))); put(bitfieldExtract(x, 0, 32));

    uvec2 carry, high, low;
    put(uaddCarry(uvec2(a, b), uvec2(b, n), carry)); put(carry);
    put(usubBorrow(uvec2(a, b), uvec2(b, n), carry)); put(carry);
    umulExtended(uvec2(a, b), uvec2(b, n), high, low); put(high); put(low);
    int signed_high, signed_low;
    imulExtended(x, y, signed_high, signed_low); put(signed_high); put(signed_low);

    uvec4 v = uvec4(a, b, n, 7u);
    bvec4 less = lessThan(v, v.wzxy);
    put(any(less)); put(all(not(less).xy)); put(less.x ^^ less.y); put(less.x == less.z);
    put(mix(v, v.yyxz, less)); put(v[n & 3u]); put((v + 1u)[b & 3u]);
    v[b & 3u] = 5u; v.zx = v.xy; put(v);
}
