// Vectors whose elements lie a step apart. A negative step wraps around, as its sum does.

// Defines `vec4 reader(uint at, uint step, uint count)` for `QUAD name[]`. It gives the first `count`
// elements from `at` on, one at least, and then zeros.
#define VECTOR_READER(reader, name) \
    vec4 reader(uint at, uint step, uint count) { \
        if (step == 1 && at % 4 == 0 && count > 3) return widen(name[at / 4]); \
        uvec4 each = at + step * min(uvec4(0, 1, 2, 3), uvec4(count - 1)); \
        vec4 values = vec4(LOAD_FROM_QUADS(name, each.x), LOAD_FROM_QUADS(name, each.y), \
                           LOAD_FROM_QUADS(name, each.z), LOAD_FROM_QUADS(name, each.w)); \
        return mix(vec4(0), values, lessThan(uvec4(0, 1, 2, 3), uvec4(count))); \
    }

float sum_of(vec4 values) { return (values.x + values.y) + (values.z + values.w); }
