#version 450
// Blurs each row of 128 values: every pass averages a value with the one before it.
layout(local_size_x = 128) in;
layout(binding = 0) buffer Rows { float rows[]; };
shared float row[128];

void main() {
    uint column = gl_LocalInvocationID.x;
    row[column] = rows[gl_GlobalInvocationID.x];
    for (int pass = 0; pass < 4; pass++) {
        barrier();
        float before = row[max(column, 1) - 1];
        if (BARRIER != 0) barrier();
        row[column] = (row[column] + before) / 2;
    }
    rows[gl_GlobalInvocationID.x] = row[column];
}
