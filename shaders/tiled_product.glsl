// A register-tiled matrix product, shared by every operation that is one in disguise.
//
// The includer declares the push constants `p` (with rows, columns, first_tile, depth_begin and
// depth_end), and says where the operands are:
//
//   LEFT, RIGHT, LEFT_LENGTH, RIGHT_LENGTH     The arrays, and how many elements they have.
//   uint    locate_row(uint row)               The index of its first term.
//   LEFT_DEPTH_STRIDE                          If it is not 1, rows are neighbours instead.
//   Columns locate_columns(uvec4 columns)
//   Depth   locate_depth(uint depth)
//   Depth   advance(Depth depth, Depth by)
//   uvec4   right_indices(Columns columns, Depth depth)
//   vec4    gather_left(uvec4 at)              With no branch, for software drivers.
//   vec4    gather_right(uvec4 at)
//   vec4    padded(vec4 values, Columns columns, Depth depth)     Zeroes those that are not in the array.
//   void    store(uint row, uint column, uint count, vec4 sums)   `count` columns exist, one at least.
//
// If the right operand is a plain matrix, it defines RIGHT_DEPTH_STRIDE in the same way.
// For several products of one size it defines STACKED and declares `uint product`, which is set first.
//
// Locating is apart from loading so that its divisions stay out of the inner loop.

layout(local_size_x_id = 0, local_size_y_id = 1) in;
// One invocation's tile, in quads: runs of four rows or four columns.
layout(constant_id = 2) const uint ROW_QUADS = 1;
layout(constant_id = 3) const uint COLUMN_QUADS = 1;
// How many terms of the sum go through shared memory at a time: a multiple of four. Zero reads the
// buffers directly.
layout(constant_id = 4) const uint STAGE_DEPTH = 0;

const uint THREADS = gl_WorkGroupSize.x * gl_WorkGroupSize.y;
const uint GROUP_ROW_QUADS = gl_WorkGroupSize.y * ROW_QUADS;
const uint GROUP_COLUMN_QUADS = gl_WorkGroupSize.x * COLUMN_QUADS;

const uint SUM_QUADS = 4 * ROW_QUADS * COLUMN_QUADS;
vec4 sums[SUM_QUADS];
vec4 left[ROW_QUADS];
vec4 right[COLUMN_QUADS];

// An invocation's quads are a work-group apart, so that neighbours touch neighbouring memory.
uint own_row_quad(uint i) { return i * gl_WorkGroupSize.y + gl_LocalInvocationID.y; }
uint own_column_quad(uint j) { return j * gl_WorkGroupSize.x + gl_LocalInvocationID.x; }

void add_outer_product() {
    [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            uint at = 4 * i * COLUMN_QUADS + j;
            sums[at] = fma(left[i].xxxx, right[j], sums[at]);
            at += COLUMN_QUADS;
            sums[at] = fma(left[i].yyyy, right[j], sums[at]);
            at += COLUMN_QUADS;
            sums[at] = fma(left[i].zzzz, right[j], sums[at]);
            at += COLUMN_QUADS;
            sums[at] = fma(left[i].wwww, right[j], sums[at]);
        }
    }
}

// Rows and columns past the edge repeat the last one. Their sums are never stored.
void sum_from_buffers(uvec2 origin) {
    uvec4 rows[ROW_QUADS];
    Columns columns[COLUMN_QUADS];
    [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
        uvec4 row = four_from(4 * (origin.y + own_row_quad(i)), p.rows);
        rows[i] = uvec4(locate_row(row.x), locate_row(row.y), locate_row(row.z), locate_row(row.w));
    }
    [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
        columns[j] = locate_columns(four_from(4 * (origin.x + own_column_quad(j)), p.columns));
    }
    Depth place = locate_depth(p.depth_begin), one = locate_depth(1);
    for (uint depth = p.depth_begin; depth < p.depth_end; depth++, place = advance(place, one)) {
        [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
            left[i] = gather_left(rows[i] + depth * LEFT_DEPTH_STRIDE);
        }
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            right[j] = padded(gather_right(right_indices(columns[j], place)), columns[j], place);
        }
        add_outer_product();
    }
}

#include "stages.glsl"

// One copy of the includer's code, which may be long, serves every row. Registers cannot be indexed,
// so the rows take turns in the first ones.
void store_sums(uvec2 origin) {
    [[dont_unroll]] for (uint i = 0; i < 4 * ROW_QUADS; i++) {
        uint row = 4 * (origin.y + own_row_quad(i / 4)) + i % 4;
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            uint column = 4 * (origin.x + own_column_quad(j));
            if (row < p.rows && column < p.columns) store(row, column, p.columns - column, sums[j]);
        }
        [[unroll]] for (uint at = COLUMN_QUADS; at < SUM_QUADS; at++) {
            sums[at - COLUMN_QUADS] = sums[at];
        }
    }
}

void main() {
    // Tiles are numbered along one axis, so that any run of them can be a dispatch of its own.
    uint tile = p.first_tile + gl_WorkGroupID.x;
    uint tiles_across = (p.columns + 4 * GROUP_COLUMN_QUADS - 1) / (4 * GROUP_COLUMN_QUADS);
#ifdef STACKED
    uint tiles = tiles_across * ((p.rows + 4 * GROUP_ROW_QUADS - 1) / (4 * GROUP_ROW_QUADS));
    product = tile / tiles;
    tile -= product * tiles;
#endif
    uvec2 origin = uvec2(tile % tiles_across * GROUP_COLUMN_QUADS,
                         tile / tiles_across * GROUP_ROW_QUADS);

    [[unroll]] for (uint i = 0; i < SUM_QUADS; i++) {
        sums[i] = vec4(0);
    }
    if (STAGE_DEPTH == 0) {
        sum_from_buffers(origin);
    } else if (p.depth_begin < p.depth_end) {
        sum_through_stages(origin);
    }
    store_sums(origin);
}
