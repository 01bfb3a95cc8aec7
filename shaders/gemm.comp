#version 450
#extension GL_EXT_control_flow_attributes : require

// result = activation(alpha * a b + beta * c + bias)

#include "matrix_cores.glsl"
#include "half.glsl"
#include "activation.glsl"
#include "operands.glsl"

layout(binding = 0) readonly buffer A { WORD a[]; };
layout(binding = 1) readonly buffer B { WORD b[]; };
layout(binding = 2) readonly buffer C { WORD c[]; };
layout(binding = 3) readonly buffer Bias { WORD bias[]; };
layout(binding = 4) restrict buffer Result { uint result[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    // A transposed operand swaps its two strides.
    uint a_row_stride, a_depth_stride, b_depth_stride, b_column_stride;
    uint a_length, b_length;
    float alpha, beta;
    uint depth, has_bias, has_batch_norm;
    float epsilon;
    uint activation, holds_sums;
} p;

#include "results.glsl"

#define LEFT a
#define LEFT_LENGTH p.a_length
#define RIGHT b
#define RIGHT_LENGTH p.b_length
#define LEFT_DEPTH_STRIDE p.a_depth_stride
#define RIGHT_DEPTH_STRIDE p.b_depth_stride
#define Columns uvec4
#define Depth uint

uint locate_row(uint row) { return row * p.a_row_stride; }
Columns locate_columns(uvec4 columns) { return columns * p.b_column_stride; }
Depth locate_depth(uint depth) { return depth * p.b_depth_stride; }
Depth advance(Depth depth, Depth by) { return depth + by; }
uvec4 right_indices(Columns columns, Depth depth) { return columns + depth; }
vec4 gather_left(uvec4 at) { return LOAD_EACH(a, at); }
vec4 gather_right(uvec4 at) { return LOAD_EACH(b, at); }
vec4 padded(vec4 values, Columns columns, Depth depth) { return values; }

void store(uint row, uint column, uint count, vec4 sums) {
    uvec4 columns = column + min(EACH, count - 1), at = row * p.columns + columns;
    // Every path gives +0 for a zero, so that exact answers agree to the bit. A driver would drop a
    // zero that it could see.
    vec4 values = fma(vec4(p.alpha), sums, vec4(p.depth_begin));
    if (p.depth_begin != 0) {
        values = fma(vec4(p.alpha), sums, load_sums(at));
    } else if (p.beta != 0 || p.has_bias != 0) {
        vec4 start = vec4(0);
        if (p.beta != 0) start = p.beta * LOAD_EACH(c, at);
        if (p.has_bias != 0) start += LOAD_EACH(bias, columns);
        uvec4 bits = floatBitsToUint(start);
        values = fma(vec4(p.alpha), sums, uintBitsToFloat(mix(bits, uvec4(0), equal(bits, uvec4(0x80000000u)))));
    }
    [[dont_flatten]] if (p.depth_end == p.depth && p.activation != 0) values = activate(p.activation, values);
    store_results(at, count, values);
}

#ifdef MATRIX
#include "matrix_product.glsl"
#else
#include "tiled_product.glsl"
#endif
