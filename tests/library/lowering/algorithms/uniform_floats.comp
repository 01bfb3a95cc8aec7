// Arithmetic that is the same in all lanes, which the newer chips do in their scalar units.
layout(push_constant) uniform Parameters { uvec4 p; };

void main() {
    vec4 v = vec4(ivec4(p) >> 26) / 4.0;
    float a = v.x + float(gl_WorkGroupID.x), b = v.y;
    put(a * b + v.z); put(min(a, b) - max(v.z, v.w)); put(floor(a) * ceil(b)); put(trunc(a) + roundEven(b));
    put(a < b ? a : -b); put(int(a * 3.0)); put(uint(abs(b))); put(exp2(floor(b))); put(a / 8.0); put(sign(b));
    put(packHalf2x16(vec2(a, b))); put(unpackHalf2x16(p.x & 0xbfffbfffu | 0x04000400u));
    put(p.x / (p.y >> 20 | 1u)); put(bitCount(p.z)); put(findMSB(int(p.w))); put(bitfieldReverse(p.x));
    put(bitfieldInsert(p.x, p.y, int(p.z & 15u), int(p.w & 15u))); put(abs(int(p.x) >> 4)); put(whole(2) * a);
}
