// Dot products of packed bytes and of four-bit weights, and a saturating return to bytes.
void main() {
    ivec4 sums = ivec4(0);
    for (uint i = 0; i < INPUTS; i++) {
        uint weights = inputs[gl_WorkGroupID.x * INPUTS + 300u + i], values = word(i);
        [[unroll]] for (int at = 0; at < 32; at += 8) {
            int value = bitfieldExtract(int(values), at, 8);
            sums.x += value * bitfieldExtract(int(weights), at, 8);
            sums.y += int(bitfieldExtract(values, at, 8) * bitfieldExtract(weights, at, 8));
            sums.z += value * (int(weights >> at & 15u) - 8);
        }
        [[unroll]] for (int at = 0; at < 32; at += 16) {
            sums.w += bitfieldExtract(int(values), at, 16) * bitfieldExtract(int(weights), at, 16);
        }
    }
    put(uvec4(sums));
    uvec4 bytes = uvec4(clamp(sums >> ivec4(7, 10, 4, 23), -128, 127)) & 255u;
    put(bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24);
    uvec2 pixels = uvec2(clamp(sums.xz >> 5, 0, 255));
    put(pixels.x | pixels.y << 8);
}
