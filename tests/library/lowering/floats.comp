void main() {
    float a = whole(0), b = whole(1), c = whole(2), quarters = whole(3) + whole(4) / 4, r = real(5);
    put(a + b); put(a - b); put(a * b); put(-a); put(a / exp2(b)); put(fma(a, b, c)); put(mod(quarters, 2.0));
    put(floor(quarters)); put(ceil(quarters)); put(trunc(quarters)); put(roundEven(quarters)); put(round(r * 100));
    put(fract(quarters)); put(abs(r)); put(sign(a)); put(sqrt(a * a));
    put(min(a, b)); put(max(a, b)); put(clamp(a, -2.0, 3.0)); put(step(a, b));
    put(mix(a, b, fract(quarters))); put(smoothstep(-4.0, 4.0, a));
    put(a < b); put(a <= b); put(a > b); put(a >= b); put(a == b); put(a != b);
    put(int(quarters)); put(uint(abs(r) * 4e9)); put(float(word(6))); put(float(int(word(6))));

    float special = uintBitsToFloat(0x7f800000u | (word(7) & 0x80400000u));
    put(isnan(special)); put(isinf(special)); put(isnan(r)); put(isinf(r));

    vec2 integral; ivec2 exponent;
    put(modf(vec2(quarters, r), integral)); put(integral);
    put(frexp(vec2(quarters, r), exponent)); put(uvec2(exponent));
    put(ldexp(r, int(a)));

    // Fused, this would be the rounding error of the square.
    float rounded = floor(r * r * 1048576.0) / 1048576.0;
    precise float unfused = r * r - rounded;
    put(unfused);

    // So few bits that scaling them is exact, whether or not it is rounded by itself.
    vec4 v = floor(vec4(real(0), real(1), real(2), real(3)) * 80) / 64;
    put(packSnorm4x8(v)); put(packUnorm4x8(v)); put(packSnorm2x16(v.xy)); put(packUnorm2x16(v.zw));
    put(packHalf2x16(vec2(a, quarters))); put(unpackHalf2x16(word(0) & 0xbfffbfffu | 0x04000400u));
    put(round(unpackSnorm4x8(word(1)) * 127)); put(round(unpackUnorm4x8(word(1)) * 255));
    put(round(unpackSnorm2x16(word(1)) * 32767)); put(round(unpackUnorm2x16(word(1)) * 65535));
}
