layout(constant_id = 0) const uint COUNT = 1;
layout(constant_id = 1) const int SHIFT = 0;
layout(constant_id = 2) const float SCALE = 1;
layout(constant_id = 3) const bool FLIP = false;
layout(constant_id = 4) const uint LEFT_ALONE = 11;

const uint LENGTH = (FLIP && SHIFT < 0 ? COUNT * 3u : 1u) + uint(-SHIFT / 2) + LEFT_ALONE % COUNT;
const ivec3 VECTOR = ivec3(SHIFT, COUNT, 4);
const ivec2 SWIZZLED = VECTOR.zx * 2;
const int MIXED = (SHIFT >> 1) ^ ~int(COUNT << 2) | SWIZZLED.y;

shared uint staged[LENGTH];

void main() {
    if (LOCAL < LENGTH) staged[LOCAL] = word(0);
    barrier();
    put(staged.length()); put(staged[word(1) % LENGTH]);
    put(SCALE * whole(2)); put(uvec2(SWIZZLED)); put(MIXED); put(!FLIP); put(-SHIFT % 4);
    [[unroll]] for (uint i = 0; i < COUNT; i++) put(word(i));
}
