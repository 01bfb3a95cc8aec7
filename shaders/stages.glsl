// The part of tiled_product.glsl that sums through shared memory.
//
// There are two stages. While one is multiplied, the next terms are on their way from the buffers to
// registers, and they then go to the other. So a round needs one barrier, and seldom waits for memory.

// A line of a stage has one term of each row, then of each column. The spare quad spreads writes down
// the lines over the banks.
const uint LINE = GROUP_ROW_QUADS + GROUP_COLUMN_QUADS + 1;
const uint STAGE = STAGE_DEPTH * LINE;
// An array may not be empty, which it would be with no staging.
shared vec4 stages[2 * STAGE + 1];

const uint LEFT_LOADS = (STAGE_DEPTH * GROUP_ROW_QUADS + THREADS - 1) / THREADS;
const uint RIGHT_LOADS = (STAGE_DEPTH * GROUP_COLUMN_QUADS + THREADS - 1) / THREADS;

// Four neighbours in memory that an invocation brings to each stage.
struct Share {
    bool exists;
    // Whether they are four terms of one row or column, rather than one term of four.
    bool runs_deep;
    // The first of them in the stage.
    uint term, side;
};

// Neighbouring invocations get neighbouring memory.
Share share_of(uint load, uint side_quads, bool runs_deep) {
    uint slot = load * THREADS + gl_LocalInvocationIndex;
    uint slots = STAGE_DEPTH * side_quads, depth_quads = max(STAGE_DEPTH / 4, 1);
    // In this form compilers see where two loads have the same columns, and keep them once.
    uint side_quad = (load * THREADS % side_quads + gl_LocalInvocationIndex) % side_quads;
    return Share(slots % THREADS == 0 || slot < slots, runs_deep,
                 runs_deep ? 4 * (slot % depth_quads) : slot / side_quads,
                 runs_deep ? slot / depth_quads : 4 * side_quad);
}

Share left_share(uint load) { return share_of(load, GROUP_ROW_QUADS, LEFT_DEPTH_STRIDE == 1); }

Share right_share(uint load) {
#ifdef RIGHT_DEPTH_STRIDE
    return share_of(load, GROUP_COLUMN_QUADS, RIGHT_DEPTH_STRIDE == 1);
#else
    return share_of(load, GROUP_COLUMN_QUADS, false);
#endif
}

// Where a share starts in a stage, in floats. `first` is the quad at which the operand starts in a line.
uint place_of(Share share, uint first) { return 4 * (first + share.term * LINE) + share.side; }

// Terms past the end are zero on both sides: zero times an infinity would be NaN.
vec4 within(uint terms, Share share, vec4 values) {
    return mix(vec4(0), values, lessThan(share.term + uint(share.runs_deep) * EACH, uvec4(terms)));
}

void put(Share share, uint stage, uint place, vec4 values) {
    if (!share.exists) return;
    uint at = stage + place / 4;
    if (share.runs_deep) {
        [[unroll]] for (uint i = 0; i < 4; i++) stages[at + i * LINE][place % 4] = values[i];
    } else {
        stages[at] = values;
    }
}

FETCHER(fetch_left, LEFT, LEFT_LENGTH)
FETCHER(fetch_right, RIGHT, RIGHT_LENGTH)

// All that can be is worked out before the loop, as RADV moves nothing out of one.
uint left_places[LEFT_LOADS + 1];
uint right_places[RIGHT_LOADS + 1];
uint left_indices[LEFT_LOADS + 1];
Columns right_columns[RIGHT_LOADS + 1];
Depth right_depths[RIGHT_LOADS + 1];
Fetched next_left[LEFT_LOADS + 1];
Fetched next_right[RIGHT_LOADS + 1];

// What lies past the last row or column may be anything: its sums are never stored.
void fetch_stage() {
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        next_left[i] = fetch_left(left_indices[i] + EACH, true);
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        uvec4 at = right_indices(right_columns[j], right_depths[j]);
#ifdef RIGHT_DEPTH_STRIDE
        next_right[j] = fetch_right(at.x + EACH, true);
#else
        next_right[j] = fetch_right(at, right_columns[j].is_run);
#endif
    }
}

// Writes what was fetched, of which at most `terms` are in the sum, and moves on by `by`.
void fill_stage(uint stage, uint terms, Depth by) {
    vec4 lefts[LEFT_LOADS + 1], rights[RIGHT_LOADS + 1];
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        lefts[i] = values_of(next_left[i]);
        left_indices[i] += STAGE_DEPTH * LEFT_DEPTH_STRIDE;
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        rights[j] = padded(values_of(next_right[j]), right_columns[j], right_depths[j]);
        right_depths[j] = advance(right_depths[j], by);
    }
    [[dont_flatten]] if (terms < STAGE_DEPTH) {
        [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) lefts[i] = within(terms, left_share(i), lefts[i]);
        [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) rights[j] = within(terms, right_share(j), rights[j]);
    }
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) put(left_share(i), stage, left_places[i], lefts[i]);
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) put(right_share(j), stage, right_places[j], rights[j]);
}

void multiply_stage(uint stage) {
    // Each read is then a constant away from one of these, which costs no instruction.
    uint rows = stage + own_row_quad(0), columns = stage + own_column_quad(0);
    [[unroll]] for (uint term = 0; term < STAGE_DEPTH; term++) {
        [[unroll]] for (uint i = 0; i < ROW_QUADS; i++) {
            left[i] = stages[rows + (term * LINE + i * gl_WorkGroupSize.y)];
        }
        [[unroll]] for (uint j = 0; j < COLUMN_QUADS; j++) {
            right[j] = stages[columns + (term * LINE + GROUP_ROW_QUADS + j * gl_WorkGroupSize.x)];
        }
        add_outer_product();
    }
}

void sum_through_stages(uvec2 origin) {
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        Share share = left_share(i);
        left_places[i] = place_of(share, 0);
        left_indices[i] = locate_row(min(4 * origin.y + share.side, p.rows - 1)) +
                          (p.depth_begin + share.term) * LEFT_DEPTH_STRIDE;
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        Share share = right_share(j);
        right_places[j] = place_of(share, GROUP_ROW_QUADS);
        right_columns[j] = locate_columns(four_from(4 * origin.x + share.side, p.columns));
        right_depths[j] = locate_depth(p.depth_begin + share.term);
    }
    Depth one_stage = locate_depth(STAGE_DEPTH);
    fetch_stage();

    uint terms = p.depth_end - p.depth_begin;
    for (uint stage = 0; terms > 0; stage = STAGE - stage) {
        fill_stage(stage, terms, one_stage);
        barrier();
        terms -= min(terms, STAGE_DEPTH);
        if (terms > 0) fetch_stage();
        multiply_stage(stage);
    }
}
