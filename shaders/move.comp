#version 450
// Copies bytes between any two offsets, or with FILL, fills words. An invocation writes one word.
layout(local_size_x = 64) in;

layout(binding = 0) buffer To { uint to[]; };
#ifndef FILL
layout(binding = 1) readonly buffer From { uint from[]; };
#endif

layout(push_constant) uniform Move {
    uint to_offset;
    uint bytes;
    // The offset to copy from, or the word to fill with.
    uint source;
};

void main() {
    uint word = to_offset / 4 + gl_GlobalInvocationID.x;
    uint first = max(4 * word, to_offset), end = min(4 * word + 4, to_offset + bytes);
    if (first >= end) return;
#ifdef FILL
    uint value = source;
#else
    uint at = first - to_offset + source, skipped = at % 4;
    uint value = from[at / 4] >> (8 * skipped);
    if (skipped + end - first > 4) value |= from[at / 4 + 1] << (32 - 8 * skipped);
    value <<= 8 * (first % 4);
#endif
    if (end - first == 4) {
        to[word] = value;
    } else {
        // Another step may be writing the word's other bytes.
        uint mask = ((1u << (8 * (end - first))) - 1) << (8 * (first % 4));
        atomicAnd(to[word], ~mask);
        atomicOr(to[word], value & mask);
    }
}
