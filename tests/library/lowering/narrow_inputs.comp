layout(binding = 2, scalar) uniform Small { u8vec3 bytes; int16_t shorts[3]; uint64_t wide; } small;
layout(push_constant) uniform Pushed { int8_t tiny; u16vec2 pair; int64_t wide; } pushed;
layout(constant_id = 0) const uint64_t LEFT_ALONE = 0x123456789ul;
shared int8_t bytes[GROUP];
shared uint64_t longs[GROUP];

void main() {
    put(uint(small.bytes[word(0) % 3u])); put(int(small.shorts[word(1) % 3u])); put(unpack32(small.wide + LEFT_ALONE));
    put(int(pushed.tiny)); put(uvec2(pushed.pair)); put(unpack32(uint64_t(pushed.wide >> 5)));
    bytes[LOCAL] = int8_t(word(2));
    longs[LOCAL] = small.wide * word(3);
    barrier();
    put(int(bytes[LOCAL ^ 35u])); put(unpack32(longs[LOCAL ^ 21u]));
}
