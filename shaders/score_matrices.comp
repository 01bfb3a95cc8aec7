#version 450
#extension GL_EXT_control_flow_attributes : require

// Dot products or cosines of f16 queries and rows, on matrix cores. The squares of f16 values stay far
// inside the range of f32, so no pair needs a rescue.

#include "matrix_cores.glsl"
#include "half.glsl"
#include "operands.glsl"
#include "lengths.glsl"

layout(binding = 0) readonly buffer Queries { uint queries[]; };
layout(binding = 1) readonly buffer Corpus { uint corpus[]; };
// A row for each query from first_query on.
layout(binding = 2) writeonly buffer Scores { float scores[]; };

layout(push_constant) uniform Parameters {
    uint rows, columns, first_tile, depth_begin, depth_end;
    uint first_query, queries_length, corpus_length, is_cosine;
} p;

#define LEFT queries
#define LEFT_LENGTH p.queries_length
#define RIGHT corpus
#define RIGHT_LENGTH p.corpus_length
#define LEFT_DEPTH_STRIDE 1
#define RIGHT_DEPTH_STRIDE 1
#define SUMS_SQUARES (p.is_cosine != 0)

uint locate_row(uint row) { return (p.first_query + row) * p.depth_end; }
uvec4 locate_columns(uvec4 columns) { return columns * p.depth_end; }
uint locate_depth(uint depth) { return depth; }

float squares_of_row(uint row);
float squares_of_column(uint column);

void store(uint row, uint column, uint count, vec4 sums) {
    [[dont_flatten]] if (SUMS_SQUARES) {
        sums *= inverse_length(squares_of_row(row));
        [[unroll]] for (uint i = 0; i < 4; i++) sums[i] *= inverse_length(squares_of_column(column + i));
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (i < count) scores[row * p.columns + column + i] = sums[i];
    }
}

#include "matrix_product.glsl"
