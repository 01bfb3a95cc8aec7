#version 450
#extension GL_EXT_control_flow_attributes : require

// result = alpha * a b + beta * c + bias

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) readonly buffer C { float c[]; };
layout(binding = 3) readonly buffer Bias { float bias[]; };
layout(binding = 4) restrict buffer Result { float result[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    // A transposed operand swaps its two strides.
    uint a_row_stride, a_depth_stride, b_depth_stride, b_column_stride;
    float alpha, beta;
    uint has_bias;
} p;

uint locate_row(uint row) { return row * p.a_row_stride; }
ivec3 locate_column(uint column) { return ivec3(column * p.b_column_stride, 0, 0); }
ivec3 locate_depth(uint depth) { return ivec3(depth * p.b_depth_stride, 0, 0); }
float load_left(uint row, uint depth) { return a[row + depth * p.a_depth_stride]; }
float load_right(ivec3 column, ivec3 depth) { return b[uint(column.x + depth.x)]; }

void store(uint row, uint column, float sum) {
    uint at = row * p.columns + column;
    float start = 0;
    if (p.depth_begin != 0) {
        start = result[at];
    } else {
        if (p.beta != 0) start = p.beta * c[at];
        if (p.has_bias != 0) start += bias[column];
        // Every path gives +0 for a zero, so that exact answers agree to the bit.
        if (floatBitsToUint(start) == 0x80000000u) start = 0;
    }
    result[at] = fma(p.alpha, sum, start);
}

#include "tiled_product.glsl"
