// Rotations, byte swaps and wide products: rounds of ChaCha, Philox and SHA-256, and a CRC.
uint rotate(uint x, uint by) { return x >> by | x << 32u - by; }

void main() {
    uvec4 v = uvec4(word(0), word(1), word(2), word(3));
    for (uint round = 0; round < 4u; round++) {
        v.x += v.y; v.w = rotate(v.w ^ v.x, 16u); v.z += v.w; v.y = rotate(v.y ^ v.z, 20u);
        v.x += v.y; v.w = rotate(v.w ^ v.x, 24u); v.z += v.w; v.y = rotate(v.y ^ v.z, 25u);
    }
    put(v);
    for (uvec2 key = uvec2(gl_WorkGroupID.x, 0); key.y < 7u; key += uvec2(0x9e3779b9u, 1)) {
        uvec2 high, low;
        umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), v.xz, high, low);
        v = uvec4(high.y ^ v.y ^ key.x, low.y, high.x ^ v.w ^ key.y, low.x);
    }
    put(v);
    put(rotate(v.x, 6u) ^ rotate(v.x, 11u) ^ rotate(v.x, 25u));
    put(v.x & v.y ^ ~v.x & v.z); put(v.x & v.y ^ v.x & v.z ^ v.y & v.z);
    put(v.w << 24 | (v.w & 0xff00u) << 8 | v.w >> 8 & 0xff00u | v.w >> 24);
    put(rotate(v.y, word(4) % 31u + 1u));

    uint crc = ~word(5);
    for (uint bit = 0; bit < 32u; bit++) crc = crc >> 1 ^ 0xedb88320u & -(crc & 1u);
    put(~crc);
}
