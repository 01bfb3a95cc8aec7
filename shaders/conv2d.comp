#version 450
#extension GL_EXT_control_flow_attributes : require

// Convolution as an implicit matrix product for each group. A row is a filter, a column is an output
// pixel of any image, and the sum runs over a filter's taps. The matrix of patches is never built.

#include "matrix_cores.glsl"
#include "half.glsl"
#include "activation.glsl"
#include "operands.glsl"

layout(binding = 0) readonly buffer X { WORD x[]; };
layout(binding = 1) readonly buffer W { WORD w[]; };
layout(binding = 2) readonly buffer Bias { WORD bias[]; };
layout(binding = 3) readonly buffer BatchNorm { WORD batch_norm[]; };
layout(binding = 4) restrict buffer Result { uint result[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    // `channels` are those of one group.
    uint groups, channels, height, width, filter_height, filter_width, out_height, out_width;
    uint stride_y, stride_x, pad_y, pad_x, dilation_y, dilation_x, w_length, x_length;
    uint depth, has_bias, has_batch_norm;
    float epsilon;
    uint activation, holds_sums;
} p;

#include "results.glsl"
#include "batch_norm.glsl"

// Which group this invocation works on.
#define STACKED 1
uint product;

#define LEFT w
#define LEFT_LENGTH p.w_length
#define RIGHT x
#define RIGHT_LENGTH p.x_length
#define LEFT_DEPTH_STRIDE 1

uint locate_row(uint row) { return (product * p.rows + row) * p.depth; }

// The top left corners of four patches. A coordinate in the padding wraps around, as its sum does.
struct Columns {
    uvec4 at, y, x;
    // Whether they are neighbours in memory.
    bool is_run;
};

Columns locate_columns(uvec4 columns) {
    uvec4 line = columns / p.out_width, image = line / p.out_height;
    uvec4 y = (line - image * p.out_height) * p.stride_y - p.pad_y;
    uvec4 x = (columns - line * p.out_width) * p.stride_x - p.pad_x;
    uvec4 at = ((image * p.groups + product) * p.channels * p.height + y) * p.width + x;
    return Columns(at, y, x, at == at.x + EACH);
}

// A tap: the first line of its channel in a group, and its place in the patch.
struct Depth {
    uint line, y, x;
};

Depth locate_depth(uint depth) {
    uint line = depth / p.filter_width, channel = line / p.filter_height;
    return Depth(channel * p.height, (line - channel * p.filter_height) * p.dilation_y,
                 (depth - line * p.filter_width) * p.dilation_x);
}

Depth advance(Depth tap, Depth by) {
    uint across = p.filter_width * p.dilation_x, down = p.filter_height * p.dilation_y;
    uint x = tap.x + by.x, y = tap.y + by.y + (x < across ? 0 : p.dilation_y);
    return Depth(tap.line + by.line + (y < down ? 0 : p.height), min(y, y - down), min(x, x - across));
}

uvec4 right_indices(Columns columns, Depth tap) {
    return columns.at + ((tap.line + tap.y) * p.width + tap.x);
}

vec4 gather_left(uvec4 at) { return LOAD_EACH(w, at); }

vec4 gather_right(uvec4 at) {
    at = min(at, uvec4(max(p.x_length, 1) - 1));
    return LOAD_EACH(x, at);
}

vec4 padded(vec4 values, Columns columns, Depth tap) {
    values = mix(vec4(0), values, lessThan(columns.y + tap.y, uvec4(p.height)));
    return mix(vec4(0), values, lessThan(columns.x + tap.x, uvec4(p.width)));
}

void store(uint row, uint column, uint count, vec4 sums) {
    uint pixels = p.out_height * p.out_width, filters = p.groups * p.rows;
    uint plane = product * p.rows + row;
    uvec4 columns = column + min(EACH, count - 1);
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
    store_results(at, count, sums);
}

#if defined(MATRIX)
#include "matrix_product.glsl"
#elif !defined(THIN)
#include "tiled_product.glsl"
#else

// With few filters in a group, as in a depthwise layer, a tile would be nearly all waste. Each
// invocation sums four pixels of one filter instead.

layout(local_size_x_id = 0) in;

FETCHER(fetch_right, RIGHT, RIGHT_LENGTH)

void main() {
    uint quads = (p.columns + 3) / 4;
    uint own = p.first_tile * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    uint plane = own / quads, column = 4 * (own - plane * quads);
    product = plane / p.rows;
    if (product >= p.groups) return;

    uint row = plane - product * p.rows, weights = locate_row(row);
    Columns columns = locate_columns(four_from(column, p.columns));
    Depth tap = locate_depth(p.depth_begin), one = locate_depth(1);
    vec4 sums = vec4(0);
    for (uint depth = p.depth_begin; depth < p.depth_end; depth++, tap = advance(tap, one)) {
        vec4 seen = values_of(fetch_right(right_indices(columns, tap), columns.is_run));
        sums = fma(vec4(LOAD(w, weights + depth)), padded(seen, columns, tap), sums);
    }
    store(row, column, p.columns - column, sums);
}

#endif
