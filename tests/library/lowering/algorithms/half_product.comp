// A product of 8 by 8 matrices of halves, summed both in halves and in floats. All of it is exact.
layout(binding = 2) buffer Product { f16vec4 product[]; };
shared f16vec2 left[8][8];
shared float16_t right[8][8];

void main() {
    uint row = LOCAL / 8u, across = LOCAL % 8u;
    left[row][across] = f16vec2(whole(2), whole(3));
    right[row][across] = float16_t(whole(4) / 2.0);
    barrier();
    f16vec2 narrow = f16vec2(0);
    float wide = 0;
    for (uint k = 0; k < 8u; k++) {
        f16vec2 pair = left[row][k];
        narrow = fma(pair, f16vec2(right[k][across]), narrow);
        wide += dot(vec2(pair), vec2(left[k][across]));
    }
    put(vec2(narrow)); put(wide); put(vec2(clamp(narrow.yx, float16_t(0), float16_t(6))));
    product[INVOCATION] = f16vec4(abs(narrow), wide + 0.5, min(narrow.x, narrow.y) - float16_t(0.25));
}
