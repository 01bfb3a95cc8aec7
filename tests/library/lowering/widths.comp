layout(binding = 0) readonly buffer Bytes { uint8_t bytes[]; };
layout(binding = 0) readonly buffer Shorts { i16vec2 shorts[]; };
layout(binding = 0) readonly buffer Longs { uint64_t longs[]; };
layout(binding = 2, std430) buffer Narrow { int8_t signed_bytes[128]; uint16_t ushorts[128]; float16_t halves[128]; double doubles[]; };

void put64(uint64_t value) { put(unpack32(value)); }
void put_double(double value) { put(value == 0 ? uvec2(0) : unpackDouble2x32(value)); }

void main() {
    uint8_t p = bytes[INVOCATION * 3u], q = bytes[INVOCATION * 5u + 1u];
    put(uint(p + q)); put(uint(p * q)); put(int(int8_t(p) >> 2)); put(uint(p / (q | uint8_t(1)))); put(int8_t(p) < int8_t(q));
    put(pack32(unpack8(word(0)).wzyx)); put(float(int8_t(p)));
    signed_bytes[INVOCATION] = int8_t(p) - int8_t(q);

    i16vec2 s = shorts[INVOCATION];
    put(pack32(s * s.yx + int16_t(3))); put(int(min(s.x, s.y))); put(uint(uint16_t(s.x) >> (q & uint8_t(15))));
    put(int(abs(s.y)));
    ushorts[INVOCATION] = uint16_t(s.x) ^ uint16_t(word(1));

    uint64_t a = longs[INVOCATION], b = pack64(uvec2(word(2), word(3)));
    uint n = word(4) & 63u;
    put64(a + b); put64(a - b); put64(a * b); put64(a << n); put64(a >> n); put64(uint64_t(int64_t(a) >> n));
    put64(a / (b >> n | 1ul)); put64(a % 1000000007ul); put64(uint64_t(int64_t(a) / -12345l));
    put64((a & 0xfffful | 0xff0000ul) % ((b & 3ul) + 3ul)); put64((a & 0xfffful | 0xff0000ul) / 3ul);
    put(a < b); put(int64_t(a) < int64_t(b)); put64(max(a, b)); put64(uint64_t(int64_t(int(word(5)))));

    f16vec2 h = f16vec2(whole(0), whole(1)) * float16_t(0.25);
    put(vec2(h * h.yx + h)); put(float(max(h.x, h.y))); put(float(floor(h.x))); put(h.x < h.y); put(int(h.x));
    halves[INVOCATION] = h.x - h.y + float16_t(16);

    double x = double(int(word(6))), y = double(word(7) >> 12) + 1;
    put_double(x * y); put_double(x + y / 4); put_double(round(x * y / y)); put_double(round(sqrt(y * y))); put_double(floor(x / 1024));
    put_double(max(x, y)); put(float(x)); put(int(x / 2)); put_double(double(real(0))); put(x < y);
    put64(uint64_t(int64_t(x * y)));
    doubles[INVOCATION] = fma(x, y, 0.5lf);
}
