#version 450
// Step 0 writes a grid. Step 1 is launched on that grid, and mirrors values through shared memory.
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { uint grid[3]; uint unused; uint values[]; };
#ifdef VULKAN
layout(push_constant) uniform Push { uint step_number; };
#else
layout(location = 0) uniform uint step_number;
#endif
shared uint mirror[128];

void main() {
    uint lane = gl_LocalInvocationIndex;
    if (step_number == 0) {
        if (lane < 3) grid[lane] = lane == 0 ? 3 : 1;
        return;
    }
    mirror[lane] = 1000 * gl_NumWorkGroups.x + gl_GlobalInvocationID.x;
    barrier();
    values[gl_GlobalInvocationID.x] = mirror[127 - lane];
#ifdef RACY
    mirror[lane] = 0;
    barrier();
    values[gl_GlobalInvocationID.x] += mirror[lane ^ 64];
#endif
}
