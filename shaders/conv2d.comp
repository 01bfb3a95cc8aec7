#version 450
#extension GL_EXT_control_flow_attributes : require

// Convolution as an implicit matrix product for each group. A row is a filter, a column is an output
// pixel of any image, and the sum runs over a filter's taps. The matrix of patches is never built.

#include "half.glsl"
#include "activation.glsl"

layout(binding = 0) readonly buffer X { WORD x[]; };
layout(binding = 1) readonly buffer W { WORD w[]; };
layout(binding = 2) readonly buffer Bias { WORD bias[]; };
layout(binding = 3) readonly buffer BatchNorm { WORD batch_norm[]; };
layout(binding = 4) restrict buffer Result { uint result[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    // `channels` are those of one group.
    uint groups, channels, height, width, filter_height, filter_width, out_height, out_width;
    uint stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x;
    uint depth, has_bias, has_batch_norm;
    float epsilon;
    uint activation, holds_sums;
} p;

#include "results.glsl"
#include "batch_norm.glsl"

// Which group this invocation works on.
#define STACKED 1
uint product;

uint locate_row(uint row) { return (product * p.rows + row) * p.depth; }

// Where the group's channels of the pixel's image start in x, then the top left corner of its patch.
ivec3 locate_column(uint column) {
    uint line = column / p.out_width;
    uint image = line / p.out_height;
    return ivec3((image * p.groups + product) * p.channels * p.height * p.width,
                 (line - image * p.out_height) * p.stride_y - p.pad_y,
                 (column - line * p.out_width) * p.stride_x - p.pad_x);
}

// Where the tap's channel starts in a group, then its place in the patch.
ivec3 locate_depth(uint depth) {
    uint line = depth / p.filter_width;
    uint channel = line / p.filter_height;
    return ivec3(channel * p.height * p.width,
                 (line - channel * p.filter_height) * p.dilation_y,
                 (depth - line * p.filter_width) * p.dilation_x);
}

float load_left(uint row, uint depth) { return LOAD(w, row + depth); }

float load_right(ivec3 column, ivec3 depth) {
    // A coordinate in the top or left padding wraps around, and so fails the same test.
    uvec3 at = uvec3(column + depth);
    bool inside = all(lessThan(at.yz, uvec2(p.height, p.width)));
    uint index = mix(0u, at.x + at.y * p.width + at.z, inside);
    float value = LOAD(x, index);
    return inside ? value : 0;
}

void store(uint row, uint column, vec4 sums) {
    uint pixels = p.out_height * p.out_width, filters = p.groups * p.rows;
    uint plane = product * p.rows + row;
    uvec4 columns = four_from(column, p.columns);
    uvec4 at = (columns / pixels * (filters - 1) + plane) * pixels + columns;
    if (p.depth_begin != 0) {
        sums += load_sums(at);
    } else if (p.has_bias != 0) {
        sums += LOAD(bias, plane);
    }
    if (p.depth_end == p.depth) {
        if (p.has_batch_norm != 0) sums = normalized(sums, uvec4(plane), filters);
        sums = activate(p.activation, sums);
    }
    store_results(at, p.columns - column, sums);
}

#ifndef THIN
#include "tiled_product.glsl"
#else

// With few filters in a group, as in a depthwise layer, a tile would be nearly all waste. Each
// invocation sums four pixels of one filter instead.

layout(local_size_x_id = 0) in;

void main() {
    uint quads = (p.columns + 3) / 4;
    uint own = p.first_tile * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    uint plane = own / quads, column = 4 * (own - plane * quads);
    product = plane / p.rows;
    if (product >= p.groups) return;

    uint row = plane - product * p.rows, weights = locate_row(row);
    uvec4 columns = four_from(column, p.columns);
    ivec3 a = locate_column(columns.x), b = locate_column(columns.y);
    ivec3 c = locate_column(columns.z), d = locate_column(columns.w);
    vec4 sums = vec4(0);
    for (uint depth = p.depth_begin; depth < p.depth_end; depth++) {
        ivec3 tap = locate_depth(depth);
        vec4 seen = vec4(load_right(a, tap), load_right(b, tap), load_right(c, tap), load_right(d, tap));
        sums = fma(vec4(load_left(weights, depth)), seen, sums);
    }
    store(row, column, sums);
}

#endif
