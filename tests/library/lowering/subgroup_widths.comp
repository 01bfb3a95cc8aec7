#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#extension GL_EXT_shader_subgroup_extended_types_int8 : require
#extension GL_EXT_shader_subgroup_extended_types_int16 : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require

// Each subgroup's total is combined with the others', so that their size does not show.
shared uint64_t totals[GROUP];

#define OVER_GROUP(type, reduce, value, combine) { \
    type total = reduce(type(value)); \
    if (subgroupElect()) totals[gl_SubgroupID] = uint64_t(total); \
    barrier(); \
    type a = type(totals[0]); \
    for (uint i = 1; i < gl_NumSubgroups; i++) { type b = type(totals[i]); a = combine; } \
    put(unpack32(uint64_t(a))); \
    barrier(); \
}

void main() {
    uint x = word(2);
    uint64_t wide = pack64(uvec2(x, word(3)));
    OVER_GROUP(uint8_t, subgroupAdd, x, a + b)
    OVER_GROUP(int16_t, subgroupMin, x, min(a, b))
    OVER_GROUP(uint16_t, subgroupMin, x, min(a, b))
    OVER_GROUP(uint64_t, subgroupAdd, wide, a + b)
    OVER_GROUP(int64_t, subgroupMax, wide, max(a, b))
    OVER_GROUP(float16_t, subgroupMax, x % 2000u, max(a, b))
    OVER_GROUP(float, subgroupMul, x % 8u == 0u ? 2 : 1, a * b)
    OVER_GROUP(bool, subgroupAnd, x % 97u != 0u, a && b)
    OVER_GROUP(bool, subgroupOr, x % 97u == 0u, a || b)
    put(uint(subgroupShuffleXor(uint8_t(x), 3u))); put(unpack32(subgroupShuffleXor(wide, 1u)));
    put(vec2(subgroupShuffleXor(f16vec2(whole(0), whole(1)), 2u)));
}
