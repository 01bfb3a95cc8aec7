#extension GL_EXT_bfloat16 : require
#extension GL_EXT_integer_dot_product : require
#extension GL_EXT_spirv_intrinsics : require

#define MIXED(capability, opcode) \
    spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [capability], id = opcode)
MIXED(6912, 6916) float mixed(f16vec2 a, f16vec2 b, float sum);
MIXED(6913, 6917) float16_t mixed(f16vec2 a, f16vec2 b, float16_t sum);
MIXED(6914, 6916) float mixed(bf16vec2 a, bf16vec2 b, float sum);

void main() {
    uint a = word(0), b = word(1), near_an_end = (word(2) >> 16) - 0x8000u;
    int signed_sum = int(near_an_end ^ 0x80000000u);
    put(dotPacked4x8EXT(a, b)); put(dotPacked4x8EXT(int(a), int(b))); put(dotPacked4x8EXT(int(a), b));
    put(dotPacked4x8AccSatEXT(a, b, near_an_end));
    put(dotPacked4x8AccSatEXT(int(a), int(b), signed_sum));
    put(dotPacked4x8AccSatEXT(int(a), b, signed_sum));
    put(dotAccSatEXT(unpack8(int(a)), unpack8(int(b)), signed_sum));
    put(dotAccSatEXT(ivec2(unpack8(int(a)).xy), ivec2(unpack8(int(b)).xy), signed_sum));

    vec2 x = vec2(whole(3), whole(4)), y = vec2(whole(5), whole(6));
    put(mixed(f16vec2(x), f16vec2(y), whole(7)));
    put(float(mixed(f16vec2(x), f16vec2(y), float16_t(whole(7)))));
    put(mixed(bf16vec2(x), bf16vec2(y), whole(7)));
    put(float(dot(bf16vec3(vec3(x, 1)), bf16vec3(vec3(y, whole(7))))));

    // Any float at all, and one halfway between two bfloat16s.
    put(uint(bfloat16BitsToUintEXT(bfloat16_t(uintBitsToFloat(a)))));
    put(uint(bfloat16BitsToUintEXT(bfloat16_t(uintBitsToFloat(b & 0xffff0000u | 0x8000u)))));
    put(floatBitsToUint(float(uintBitsToBFloat16EXT(uint16_t(a)))));
}
