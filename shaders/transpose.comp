#version 450

// Turns a matrix of words over, a square tile in each work-group.

const uint SIDE = 16;
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };

layout(push_constant) uniform Parameters { uint first_group, rows, columns; } p;

// One spare word spreads a column over the banks.
shared uint tile[SIDE * (SIDE + 1)];

void main() {
    uint group = p.first_group + gl_WorkGroupID.x, across = (p.columns + SIDE - 1) / SIDE;
    uvec2 origin = SIDE * uvec2(group % across, group / across), own = gl_LocalInvocationID.xy;
    uvec2 from = min(origin + own, uvec2(p.columns, p.rows) - 1), to = origin + own.yx;
    tile[own.y * (SIDE + 1) + own.x] = source[from.y * p.columns + from.x];
    barrier();
    if (to.x < p.columns && to.y < p.rows) {
        result[to.x * p.rows + to.y] = tile[own.x * (SIDE + 1) + own.y];
    }
}
