// Reads and writes `uint result[]` four elements at a time, wherever they lie. It needs operands.glsl.
//
// Where HALF is defined it holds f16, unless `p.holds_sums` says that it is an f32 intermediate.

#ifdef HALF
// Another invocation may own the other half of the word.
void store_half(uint at, uint bits) {
    uint shift = 16 * (at & 1);
    atomicAnd(result[at >> 1], 0xFFFF0000u >> shift);
    atomicOr(result[at >> 1], bits << shift);
}

void store_halves(uvec2 at, uint count, uvec2 bits) {
    if (count > 1 && (at.x & 1) == 0 && at.y == at.x + 1) {
        result[at.x >> 1] = bits.x | (bits.y << 16);
    } else {
        store_half(at.x, bits.x);
        if (count > 1) store_half(at.y, bits.y);
    }
}
#endif

// Writes the first `count` values: one at least.
void store_results(uvec4 at, uint count, vec4 values) {
#ifdef HALF
    if (p.holds_sums == 0) {
#ifdef MATRIX
        // Beside so quick a product, a store of each word would show.
        [[dont_flatten]] if (count > 3 && at.w == at.x + 3 && at.x % 2 == 0) {
            uvec2 words = pack_halves(values);
            uint first = word_of(at.x);
            result[first] = words.x;
            result[first + 1] = words.y;
            return;
        }
#endif
        uvec4 bits = half_bits(values);
        store_halves(at.xy, count, bits.xy);
        if (count > 2) store_halves(at.zw, count - 2, bits.zw);
        return;
    }
#endif
    uvec4 words = floatBitsToUint(values);
    if (count > 3 && at.w == at.x + 3) {
        // Compilers join these stores.
        uint first = bounded(at.x);
        result[first] = words.x;
        result[first + 1] = words.y;
        result[first + 2] = words.z;
        result[first + 3] = words.w;
    } else {
        result[at.x] = words.x;
        if (count > 1) result[at.y] = words.y;
        if (count > 2) result[at.z] = words.z;
        if (count > 3) result[at.w] = words.w;
    }
}

// What an earlier dispatch left there as f32.
vec4 load_sums(uvec4 at) {
    return uintBitsToFloat(uvec4(result[at.x], result[at.y], result[at.z], result[at.w]));
}

// Four positions from `first` on. Those from `end` on repeat the last.
uvec4 four_from(uint first, uint end) { return min(first + EACH, uvec4(end - 1)); }

#define LOAD_EACH(name, at) vec4(LOAD(name, at.x), LOAD(name, at.y), LOAD(name, at.z), LOAD(name, at.w))
