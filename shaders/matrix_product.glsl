// A product of f16 matrices on matrix cores, with sums in f32.
//
// The includer says where the operands are as for tiled_product.glsl. If it defines SUMS_SQUARES as a
// condition, then while that holds, `store` can call `squares_of_row` and `squares_of_column`.
// Both operands must then run along the sum.

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint WAVES_DOWN = 1;
layout(constant_id = 2) const uint WAVES_ACROSS = 1;
// One wave's tile, in fragments of 16 by 16.
layout(constant_id = 3) const uint DOWN = 1;
layout(constant_id = 4) const uint ACROSS = 1;

const uint THREADS = gl_WorkGroupSize.x, WAVES = WAVES_DOWN * WAVES_ACROSS, LANES = THREADS / WAVES;
const uint ROWS = 16 * DOWN * WAVES_DOWN, COLUMNS = 16 * ACROSS * WAVES_ACROSS;

// The stage has a line of DEPTH terms for each row, then for each column. Afterwards each wave has a strip
// of 16 rows of sums in it. Spare bytes after each line spread the lines over the banks.
const uint DEPTH = 32, LINE = DEPTH / 4 + 2, STRIP_LINE = 8 * ACROSS + 2;
const uint STAGED = (ROWS + COLUMNS) * LINE, STRIPS = WAVES * 16 * STRIP_LINE;
const uint STAGE = STAGED > STRIPS ? STAGED : STRIPS;
#ifdef SUMS_SQUARES
shared uvec2 stage[STAGE + 2 * (ROWS + COLUMNS)];
#else
shared uvec2 stage[STAGE];
#endif

#define Fragment(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>
Fragment(float, gl_MatrixUseAccumulator) sums[DOWN * ACROSS];

// What an invocation brings to the stage at a time: four runs of eight neighbours in memory.
struct Block {
    uvec4 runs[4];
};

struct Share {
    bool exists;
    // Whether a run is eight terms of one row or column, rather than one term of eight.
    bool runs_deep;
    // The first of them in the stage.
    uint term, side;
};

// Neighbours cover the depth first, so that they write to different banks.
Share share_of(uint load, uint sides, bool runs_deep) {
    uint slot = load * THREADS + gl_LocalInvocationIndex;
    return Share(sides % THREADS == 0 || slot < sides, runs_deep,
                 runs_deep ? slot % 4 * 8 : slot % 8 * 4, runs_deep ? slot / 4 * 4 : slot / 8 * 8);
}

Share left_share(uint load) { return share_of(load, ROWS, LEFT_DEPTH_STRIDE == 1); }

Share right_share(uint load) {
#ifdef RIGHT_DEPTH_STRIDE
    return share_of(load, COLUMNS, RIGHT_DEPTH_STRIDE == 1);
#else
    return share_of(load, COLUMNS, false);
#endif
}

// Terms past the end are zero on both sides: zero times an infinity would be NaN.
Block within(uint terms, Share share, Block block) {
    [[dont_flatten]] if (terms < DEPTH) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            uvec4 low = share.runs_deep ? share.term + 2 * EACH : uvec4(share.term + i);
            block.runs[i] &= mix(uvec4(0), uvec4(0xFFFFu), lessThan(low, uvec4(terms))) |
                             mix(uvec4(0), uvec4(0xFFFF0000u), lessThan(low + uint(share.runs_deep), uvec4(terms)));
        }
    }
    return block;
}

// Defines `uvec4 fetcher(uint at)`, which gives eight elements at any alignment. Those outside the array
// may be anything. It has no branch, so that all of a block's loads are on their way at once.
#define RUN_FETCHER(fetcher, name, count) \
    uvec4 fetcher(uint at) { \
        int first = int(at) >> 1, last = int(max(count, 1) - 1) >> 1; \
        ivec4 each = clamp(first + ivec4(EACH), 0, last); \
        uvec4 words = uvec4(name[each.x], name[each.y], name[each.z], name[each.w]); \
        uvec4 next = uvec4(words.yzw, name[clamp(first + 4, 0, last)]); \
        return mix(words, words >> 16 | next << 16, bvec4(at % 2 != 0)); \
    }

// Runs are `step` elements apart. They are plain if they start at a word and lie wholly in the matrix.
// What lies past the last row or column may be anything: its sums are never stored.
#define BLOCK_FETCHER(fetcher, name, fetch_run) \
    Block fetcher(Share share, uint at, uint step, uint terms, bool is_plain) { \
        Block block; \
        [[dont_flatten]] if (is_plain) { \
            [[unroll]] for (uint i = 0; i < 4; i++) { \
                uint first = word_of(at) + word_of(i * step); \
                block.runs[i] = uvec4(name[first], name[first + 1], name[first + 2], name[first + 3]); \
            } \
        } else { \
            [[unroll]] for (uint i = 0; i < 4; i++) block.runs[i] = fetch_run(at + i * step); \
            block = within(terms, share, block); \
        } \
        return block; \
    }

RUN_FETCHER(fetch_left_run, LEFT, LEFT_LENGTH)
RUN_FETCHER(fetch_right_run, RIGHT, RIGHT_LENGTH)

const uint LEFT_LOADS = (ROWS + THREADS - 1) / THREADS, RIGHT_LOADS = (COLUMNS + THREADS - 1) / THREADS;
Block next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
uint left_indices[LEFT_LOADS];
BLOCK_FETCHER(fetch_left_block, LEFT, fetch_left_run)

#ifdef RIGHT_DEPTH_STRIDE

uint right_starts[RIGHT_LOADS];
BLOCK_FETCHER(fetch_right_block, RIGHT, fetch_right_run)

uint locate_column(uint column) { return locate_columns(uvec4(column)).x; }

void start_right(uint load, uint column, uint depth) {
    right_starts[load] = locate_column(column) + locate_depth(depth);
}

Block next_right_block(uint load, uint first_column, uint terms) {
    uint at = right_starts[load], step = RIGHT_DEPTH_STRIDE == 1 ? locate_column(1) : RIGHT_DEPTH_STRIDE;
    right_starts[load] += locate_depth(DEPTH);
    bool is_plain = first_column + COLUMNS <= p.columns && terms >= DEPTH && (step | p.depth_begin) % 2 == 0 &&
                    locate_column(first_column) % 2 == 0;
    return fetch_right_block(right_share(load), at, step, terms, is_plain);
}

#else

Columns right_columns[2 * RIGHT_LOADS];
Depth right_depths[RIGHT_LOADS], one_term, one_stage;

void start_right(uint load, uint column, uint depth) {
    right_columns[2 * load] = locate_columns(four_from(column, p.columns));
    right_columns[2 * load + 1] = locate_columns(four_from(column + 4, p.columns));
    right_depths[load] = locate_depth(depth);
    one_term = locate_depth(1);
    one_stage = locate_depth(DEPTH);
}

// The bits of a quad's two words that are not padding.
uvec2 unpadded(Columns columns, Depth depth) {
    uvec4 kept = mix(uvec4(0), uvec4(0xFFFFu) << 16 * (EACH % 2), notEqual(padded(vec4(1), columns, depth), vec4(0)));
    return kept.xz | kept.yw;
}

uvec2 gathered(uvec4 at) {
    at = min(at, uvec4(max(RIGHT_LENGTH, 1) - 1));
    uvec4 bits = uvec4(RIGHT[at.x / 2], RIGHT[at.y / 2], RIGHT[at.z / 2], RIGHT[at.w / 2]) >> at % 2 * 16;
    return bits.xz & 0xFFFFu | bits.yw << 16;
}

Block next_right_block(uint load, uint first_column, uint terms) {
    Columns low = right_columns[2 * load], high = right_columns[2 * load + 1];
    Depth depths[4];
    depths[0] = right_depths[load];
    [[unroll]] for (uint i = 1; i < 4; i++) depths[i] = advance(depths[i - 1], one_term);
    right_depths[load] = advance(depths[0], one_stage);

    Block block;
    uvec4 lows = right_indices(low, depths[0]), highs = right_indices(high, depths[0]);
    [[dont_flatten]] if (low.is_run && high.is_run && highs.x == lows.x + 4) {
        [[unroll]] for (uint i = 0; i < 4; i++) block.runs[i] = fetch_right_run(right_indices(low, depths[i]).x);
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            block.runs[i] = uvec4(gathered(right_indices(low, depths[i])), gathered(right_indices(high, depths[i])));
        }
    }
    [[unroll]] for (uint i = 0; i < 4; i++) block.runs[i] &= uvec4(unpadded(low, depths[i]), unpadded(high, depths[i]));
    return within(terms, right_share(load), block);
}

#endif

// `origin` is the tile's first column and row, and `terms` are those that are left.
void fetch_stage(uvec2 origin, uint terms) {
    uint step = LEFT_DEPTH_STRIDE == 1 ? locate_row(1) - locate_row(0) : LEFT_DEPTH_STRIDE;
    bool is_plain = origin.y + ROWS <= p.rows && terms >= DEPTH &&
                    (step | p.depth_begin | locate_row(origin.y)) % 2 == 0;
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        Share share = left_share(i);
        if (share.exists) next_left[i] = fetch_left_block(share, left_indices[i], step, terms, is_plain);
        left_indices[i] += DEPTH * LEFT_DEPTH_STRIDE;
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        if (right_share(j).exists) next_right[j] = next_right_block(j, origin.x, terms);
    }
}

// `first` is the line at which the operand starts.
void put(Share share, uint first, Block block) {
    if (!share.exists) return;
    uint at = (first + share.side) * LINE + share.term / 4;
    [[dont_flatten]] if (share.runs_deep) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            stage[at + i * LINE] = block.runs[i].xy;
            stage[at + i * LINE + 1] = block.runs[i].zw;
        }
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            uvec2 even = uvec2(block.runs[0][i], block.runs[2][i]), odd = uvec2(block.runs[1][i], block.runs[3][i]);
            stage[at + 2 * i * LINE] = even & 0xFFFFu | odd << 16;
            stage[at + (2 * i + 1) * LINE] = even >> 16 | odd & 0xFFFF0000u;
        }
    }
}

#ifdef SUMS_SQUARES
// Of each of a block's four rows or columns, over this invocation's terms.
vec4 squares[LEFT_LOADS + RIGHT_LOADS];

void add_squares(uint load, Block block) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        vec4 low = unpack_halves(block.runs[i].xy), high = unpack_halves(block.runs[i].zw);
        squares[load][i] += dot(low, low) + dot(high, high);
    }
}

// Four invocations have a part of each sum.
void put_squares(Share share, uint first, vec4 parts) {
    if (!share.exists) return;
    uint at = STAGE + (first + share.side) * 2 + share.term / 16;
    [[unroll]] for (uint i = 0; i < 4; i++) stage[at + 2 * i][share.term / 8 % 2] = floatBitsToUint(parts[i]);
}

float squares_of(uint line) {
    vec2 parts = uintBitsToFloat(stage[STAGE + 2 * line]) + uintBitsToFloat(stage[STAGE + 2 * line + 1]);
    return parts.x + parts.y;
}

float squares_of_row(uint row) { return squares_of(row % ROWS); }
float squares_of_column(uint column) { return squares_of(ROWS + column % COLUMNS); }
#endif

// `own` is the wave's first column and row in the tile.
void multiply_stage(uvec2 own) {
    [[unroll]] for (uint term = 0; term < DEPTH; term += 16) {
        Fragment(float16_t, gl_MatrixUseB) right[ACROSS];
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            coopMatLoad(right[j], stage, own.x * LINE + ((ROWS + 16 * j) * LINE + term / 4), LINE,
                        gl_CooperativeMatrixLayoutColumnMajor);
        }
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            Fragment(float16_t, gl_MatrixUseA) left;
            coopMatLoad(left, stage, own.y * LINE + (16 * i * LINE + term / 4), LINE,
                        gl_CooperativeMatrixLayoutRowMajor);
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
            }
        }
    }
}

// The next terms are on their way from the buffers to registers while the stage is multiplied.
void sum(uvec2 origin, uvec2 own) {
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) {
        Share share = left_share(i);
        left_indices[i] = locate_row(origin.y + share.side) + (p.depth_begin + share.term) * LEFT_DEPTH_STRIDE;
    }
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) {
        start_right(j, origin.x + right_share(j).side, p.depth_begin + right_share(j).term);
    }
    uint terms = p.depth_end - p.depth_begin;
    if (terms > 0) fetch_stage(origin, terms);
    while (terms > 0) {
        [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) put(left_share(i), 0, next_left[i]);
        [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) put(right_share(j), ROWS, next_right[j]);
#ifdef SUMS_SQUARES
        [[dont_flatten]] if (SUMS_SQUARES) {
            [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) add_squares(i, next_left[i]);
            [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) add_squares(LEFT_LOADS + j, next_right[j]);
        }
#endif
        barrier();
        terms -= min(terms, DEPTH);
        if (terms > 0) fetch_stage(origin, terms);
        multiply_stage(own);
        barrier();
    }
}

// Stores a wave's strip, which starts at `strip` in the stage and at the column and row `first`.
void store_strip(uint strip, uvec2 first, bool is_whole) {
    const uint QUADS = 4 * ACROSS;
    uint quad = gl_SubgroupInvocationID % QUADS, column = first.x + 4 * quad;
    [[dont_unroll]] for (uint lower = 0; lower < 16; lower += LANES / QUADS) {
        uint line = lower + gl_SubgroupInvocationID / QUADS, at = strip + line * STRIP_LINE + 2 * quad;
        if (is_whole || first.y + line < p.rows && column < p.columns) {
            vec4 values = uintBitsToFloat(uvec4(stage[at], stage[at + 1]));
            store(first.y + line, column, is_whole ? 4 : p.columns - column, values);
        }
    }
}

// Where an element lies in a fragment is not known, so the sums go through shared memory. The includer's
// code may be long, so it has just two copies: one of them knows that the tile is whole.
void store_sums(uvec2 first, bool is_whole) {
    uint strip = gl_SubgroupID * 16 * STRIP_LINE;
    [[dont_unroll]] for (uint down = 0; down < DOWN; down++, first.y += 16) {
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            [[dont_flatten]] if (i == down) {
                [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                    coopMatStore(sums[i * ACROSS + j], stage, strip + 8 * j, STRIP_LINE,
                                 gl_CooperativeMatrixLayoutRowMajor);
                }
            }
        }
        barrier();
        [[dont_flatten]] if (is_whole) store_strip(strip, first, true);
        else store_strip(strip, first, false);
        barrier();
    }
}

void main() {
    // Tiles are numbered along one axis, so that any run of them can be a dispatch of its own.
    uint tile = p.first_tile + gl_WorkGroupID.x, tiles_across = (p.columns + COLUMNS - 1) / COLUMNS;
#ifdef STACKED
    uint tiles = tiles_across * ((p.rows + ROWS - 1) / ROWS);
    product = tile / tiles;
    tile -= product * tiles;
#endif
    uvec2 origin = uvec2(tile % tiles_across * COLUMNS, tile / tiles_across * ROWS);
    uvec2 own = 16 * uvec2(gl_SubgroupID % WAVES_ACROSS * ACROSS, gl_SubgroupID / WAVES_ACROSS * DOWN);

    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Fragment(float, gl_MatrixUseAccumulator)(0);
#ifdef SUMS_SQUARES
    [[unroll]] for (uint i = 0; i < LEFT_LOADS + RIGHT_LOADS; i++) squares[i] = vec4(0);
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) next_left[i] = Block(uvec4[](EACH, EACH, EACH, EACH));
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) next_right[j] = Block(uvec4[](EACH, EACH, EACH, EACH));
#endif
    sum(origin, own);
#ifdef SUMS_SQUARES
    [[unroll]] for (uint i = 0; i < LEFT_LOADS; i++) put_squares(left_share(i), 0, squares[i]);
    [[unroll]] for (uint j = 0; j < RIGHT_LOADS; j++) put_squares(right_share(j), ROWS, squares[LEFT_LOADS + j]);
#endif
    store_sums(origin + own, origin.x + COLUMNS <= p.columns && origin.y + ROWS <= p.rows);
}
