#version 450

// Any one step of an expression. Where HALF is defined, each array may be f16 or f32.

#include "map.glsl"

// Bits 0-3: the function. 4-7: the number of axes. 8: the result is f16. From 12, four for each
// operand: how to load it, and whether it is f16. With 0, the push constants say.
layout(constant_id = 1) const uint KIND = 0;

layout(binding = 0) readonly buffer A { uvec4 a[]; };
layout(binding = 1) readonly buffer B { uvec4 b[]; };
layout(binding = 2) buffer Y { uvec4 y[]; };

const uint NUMBER = 0, SAME = 1, IN_PLACE = 2, WHOLE = 3, ROWS = 4, REPEATED = 5;

// `word` is the number, or the array's mask.
#define LOAD_OPERAND(into, name, bits, word) { \
    uint access = (bits) & 7; \
    bool is_half = IS_HALF && ((bits) & 8) != 0; \
    if (access == WHOLE) { LOAD_WHOLE(into, name, is_half, pack, rank, word) } \
    else if (access == IN_PLACE) { LOAD_WHOLE(into, y, is_half, pack, rank, word) } \
    else if (access == NUMBER || access == SAME) { EACH_PART into[part] = vec4(uintBitsToFloat(word)); } \
    else if (access == ROWS) { LOAD_ROWS(into, name, is_half, pack, rank, word) } \
    else if (access == REPEATED) { LOAD_REPEATED(into, name, is_half, pack, rank, word) } \
    else { LOAD_GATHERED(into, name, is_half, pack, rank, word) } \
}

vec4 apply(uint function, vec4 u, vec4 v) {
    switch (function) {
        case 1: return -u;
        case 2: return abs(u);
        case 3: return exponential(u);
        case 4: return logarithm(u);
        case 5: return square_root(u);
        case 6: return relu(u);
        case 7: return gelu(u);
        case 8: return sigmoid(u);
        case 9: return stable_tanh(u);
        case 10: return add(u, v);
        case 11: return subtract(u, v);
        case 12: return multiply(u, v);
        case 13: return divide(u, v);
        case 14: return minimum(u, v);
        case 15: return maximum(u, v);
    }
    return u;
}

void main() {
    uint pack = own_pack();
    if (PACK * pack >= p.count) return;
    uint kind = KIND != 0 ? KIND : p.kind, rank = (kind >> 4) & 15;
    Pack first, second, result;
    LOAD_OPERAND(first, a, kind >> 12, p.first)
    LOAD_OPERAND(second, b, kind >> 16, p.second)
    bool is_same = ((kind >> 16) & 7) == SAME;
    EACH_PART result[part] = apply(kind & 15, first[part], is_same ? first[part] : second[part]);
    STORE_PACK(y, IS_HALF && (kind & 256) != 0, pack, result)
}
