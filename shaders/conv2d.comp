#version 450
#extension GL_EXT_control_flow_attributes : require

// Convolution as an implicit matrix product. A row is a filter, a column is an output pixel of any
// image, and the sum runs over a filter's taps. The matrix of patches is never built.

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer W { float w[]; };
layout(binding = 2) readonly buffer Bias { float bias[]; };
layout(binding = 3) restrict buffer Y { float y[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    uint channels, height, width, filter_height, filter_width, out_height, out_width;
    uint stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x;
    uint has_bias;
} p;

uint locate_row(uint row) { return row * p.channels * p.filter_height * p.filter_width; }

// Where the pixel's image starts in x, then the top left corner of its patch.
ivec3 locate_column(uint column) {
    uint line = column / p.out_width;
    uint image = line / p.out_height;
    return ivec3(image * p.channels * p.height * p.width,
                 (line - image * p.out_height) * p.stride_y - p.pad_y,
                 (column - line * p.out_width) * p.stride_x - p.pad_x);
}

// Where the tap's channel starts in an image, then its place in the patch.
ivec3 locate_depth(uint depth) {
    uint line = depth / p.filter_width;
    uint channel = line / p.filter_height;
    return ivec3(channel * p.height * p.width,
                 (line - channel * p.filter_height) * p.dilation_y,
                 (depth - line * p.filter_width) * p.dilation_x);
}

float load_left(uint row, uint depth) { return w[row + depth]; }

float load_right(ivec3 column, ivec3 depth) {
    // A coordinate in the top or left padding wraps around, and so fails the same test.
    uvec3 at = uvec3(column + depth);
    bool inside = all(lessThan(at.yz, uvec2(p.height, p.width)));
    float value = x[mix(0u, at.x + at.y * p.width + at.z, inside)];
    return inside ? value : 0;
}

void store(uint row, uint column, float sum) {
    uint pixels = p.out_height * p.out_width;
    uint image = column / pixels;
    uint at = (image * (p.rows - 1) + row) * pixels + column;
    float start = 0;
    if (p.depth_begin != 0) {
        start = y[at];
    } else if (p.has_bias != 0) {
        start = bias[row];
    }
    y[at] = start + sum;
}

#include "tiled_product.glsl"
