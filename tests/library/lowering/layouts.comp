// Members are read as words only, so random bytes will do. Each block views the same data.
struct Item { float weight; vec3 position; uvec2 cell; uint flags[3]; mat2x3 frame; };

layout(binding = 2, std140) uniform Padded { uint first; Item item; layout(row_major) mat3x2 rows[2]; float last[3]; } padded;
layout(binding = 3, std430) readonly buffer Standard { uint first; layout(row_major) mat2x4 rows; Item items[]; } standard;
layout(binding = 3, scalar) readonly buffer Tight { uint first; layout(row_major) Item items[]; } tight;
layout(binding = 3) readonly buffer Quads { layout(offset = 32) uvec4 quads[]; };
layout(binding = 4, std430) buffer Written { layout(row_major) mat3x2 rows[128]; Item items[]; } written;
layout(push_constant) uniform Pushed { uint first; vec2 pair; layout(row_major) mat2 rows; uint list[4]; } pushed;

void put_bits(vec3 value) { put(floatBitsToUint(value.xy)); put(floatBitsToUint(value.z)); }

void put(Item item) {
    put_bits(item.position); put(floatBitsToUint(item.weight)); put(item.cell);
    put(item.flags[0]); put(item.flags[2]); put_bits(item.frame[0]); put_bits(item.frame[1]);
}

void main() {
    uint i = word(0) & 1u, j = word(1) % 3u;
    put(padded.first); put(padded.item); put(padded.item.flags[j]); put(floatBitsToUint(padded.last[j]));
    put(floatBitsToUint(padded.rows[i][j])); put(floatBitsToUint(padded.rows[1][j][i]));
    put(standard.items[LOCAL]); put(floatBitsToUint(standard.rows[i])); put(standard.items.length());
    put(tight.items[LOCAL]); put_bits(tight.items[j].frame[i]); put(tight.items.length());
    put(quads[LOCAL]); put(quads[i][j]); put(quads.length());
    // Vulkan lets push constants be indexed only by what a whole work-group agrees on.
    uint group = gl_WorkGroupID.x;
    put(pushed.first); put(floatBitsToUint(pushed.pair)); put(floatBitsToUint(pushed.rows[group])); put(pushed.list[group + 1u]);

    written.rows[INVOCATION] = mat3x2(1, 2, 3, 4, 5, whole(2));
    written.rows[INVOCATION][j] = vec2(whole(3), 7);
    written.items[INVOCATION] = Item(whole(4), vec3(1, 2, 3), uvec2(i, j), uint[](4, 5, 6), mat2x3(2));
    written.items[INVOCATION].position.zx = vec2(8, 9);
}
