// A register-tiled matrix product, shared by every operation that is one in disguise.
//
// The includer declares the push constants `p` (with rows, columns, first_tile, depth_begin and
// depth_end) and says where the operands live:
//
//   uint  locate_row(uint row)          ivec3 locate_column(uint column)
//   ivec3 locate_depth(uint depth)
//   float load_left(uint row_place, uint depth)
//   float load_right(ivec3 column_place, ivec3 depth_place)
//   void  store(uint row, uint column, vec4 sums)     Only the first column is sure to exist.
//
// For several products of one size it defines STACKED and declares `uint product`, which is set first.
//
// Locating is apart from loading so that its divisions stay out of the inner loop.

layout(local_size_x_id = 0, local_size_y_id = 1) in;
// One invocation's tile, in quads: runs of four rows or four columns.
layout(constant_id = 2) const uint ROW_QUADS = 1;
layout(constant_id = 3) const uint COLUMN_QUADS = 1;
// How many terms of the sum go through shared memory at a time. Zero reads the buffers directly.
layout(constant_id = 4) const uint STAGE_DEPTH = 0;

const uint THREADS = gl_WorkGroupSize.x * gl_WorkGroupSize.y;
const uint GROUP_ROW_QUADS = gl_WorkGroupSize.y * ROW_QUADS;
const uint GROUP_COLUMN_QUADS = gl_WorkGroupSize.x * COLUMN_QUADS;

// The left stage is written down its columns: one spare quad spreads that over the banks.
const uint LEFT_PITCH = GROUP_ROW_QUADS + 1;
const uint LEFT_QUADS = STAGE_DEPTH * GROUP_ROW_QUADS;
const uint RIGHT_QUADS = STAGE_DEPTH * GROUP_COLUMN_QUADS;
const uint LEFT_LOADS = (LEFT_QUADS + THREADS - 1) / THREADS;
const uint RIGHT_LOADS = (RIGHT_QUADS + THREADS - 1) / THREADS;

// An array may not be empty, which these would be with no staging.
shared vec4 left_stage[STAGE_DEPTH * LEFT_PITCH + 1];
shared vec4 right_stage[RIGHT_QUADS + 1];

const uint SUM_QUADS = 4 * ROW_QUADS * COLUMN_QUADS;
vec4 sums[SUM_QUADS];
vec4 left[ROW_QUADS];
vec4 right[COLUMN_QUADS];

struct ColumnQuad {
    ivec3 a, b, c, d;
};

// Rows and columns past the edge repeat the last one. Their sums are never stored.
uvec4 locate_row_quad(uint quad) {
    uvec4 row = min(uvec4(4 * quad) + uvec4(0, 1, 2, 3), uvec4(p.rows - 1));
    return uvec4(locate_row(row.x), locate_row(row.y), locate_row(row.z), locate_row(row.w));
}

ColumnQuad locate_column_quad(uint quad) {
    uvec4 column = min(uvec4(4 * quad) + uvec4(0, 1, 2, 3), uvec4(p.columns - 1));
    return ColumnQuad(locate_column(column.x), locate_column(column.y),
                      locate_column(column.z), locate_column(column.w));
}

vec4 load_left_quad(uvec4 rows, uint depth) {
    return vec4(load_left(rows.x, depth), load_left(rows.y, depth),
                load_left(rows.z, depth), load_left(rows.w, depth));
}

vec4 load_right_quad(ColumnQuad columns, ivec3 depth) {
    return vec4(load_right(columns.a, depth), load_right(columns.b, depth),
                load_right(columns.c, depth), load_right(columns.d, depth));
}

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

void sum_from_buffers(uvec2 origin) {
    uvec4 rows[ROW_QUADS];
    ColumnQuad columns[COLUMN_QUADS];
    [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
        rows[i] = locate_row_quad(origin.y + own_row_quad(i));
    }
    [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
        columns[j] = locate_column_quad(origin.x + own_column_quad(j));
    }
    for (uint depth = p.depth_begin; depth < p.depth_end; depth++) {
        ivec3 place = locate_depth(depth);
        [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
            left[i] = load_left_quad(rows[i], depth);
        }
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            right[j] = load_right_quad(columns[j], place);
        }
        add_outer_product();
    }
}

void sum_through_stages(uvec2 origin) {
    // Never zero where this function runs, but it is compiled either way.
    uint stage_depth = max(STAGE_DEPTH, 1);
    uvec4 rows[LEFT_LOADS + 1];
    ColumnQuad columns[RIGHT_LOADS + 1];
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        uint slot = i * THREADS + gl_LocalInvocationIndex;
        rows[i] = locate_row_quad(origin.y + slot / stage_depth);
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        uint slot = j * THREADS + gl_LocalInvocationIndex;
        columns[j] = locate_column_quad(origin.x + slot % GROUP_COLUMN_QUADS);
    }

    uint last = p.depth_end - 1;
    for (uint begin = p.depth_begin; begin < p.depth_end; begin += stage_depth) {
        // Terms past the end are zero on both sides: zero times an infinity would be NaN.
        [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
            uint slot = i * THREADS + gl_LocalInvocationIndex;
            uint step = slot % stage_depth;
            vec4 quad = load_left_quad(rows[i], min(begin + step, last));
            if (LEFT_QUADS % THREADS == 0 || slot < LEFT_QUADS) {
                left_stage[step * LEFT_PITCH + slot / stage_depth] =
                    begin + step <= last ? quad : vec4(0);
            }
        }
        [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
            uint slot = j * THREADS + gl_LocalInvocationIndex;
            uint depth = begin + slot / GROUP_COLUMN_QUADS;
            vec4 quad = load_right_quad(columns[j], locate_depth(min(depth, last)));
            if (RIGHT_QUADS % THREADS == 0 || slot < RIGHT_QUADS) {
                right_stage[slot] = depth <= last ? quad : vec4(0);
            }
        }
        barrier();
        [[unroll]] for (uint step = 0; step < STAGE_DEPTH; step++) {
            [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
                left[i] = left_stage[step * LEFT_PITCH + own_row_quad(i)];
            }
            [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
                right[j] = right_stage[step * GROUP_COLUMN_QUADS + own_column_quad(j)];
            }
            add_outer_product();
        }
        barrier();
    }
}

// One copy of the includer's code, which may be long, serves every row. Registers cannot be indexed,
// so the rows take turns in the first ones.
void store_sums(uvec2 origin) {
    [[dont_unroll]] for (uint i = 0; i < 4 * ROW_QUADS; i++) {
        uint row = 4 * (origin.y + own_row_quad(i / 4)) + i % 4;
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            uint column = 4 * (origin.x + own_column_quad(j));
            if (row < p.rows && column < p.columns) store(row, column, sums[j]);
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
    } else {
        sum_through_stages(origin);
    }
    store_sums(origin);
}
