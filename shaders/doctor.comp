#version 450

// The kernel of `gpuderby doctor`. Each word of the result depends on the far end of the source and
// on its first word, so a stale vector cache and a stale scalar cache both show.

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool THROUGH_SHARED_MEMORY = false;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };

shared uint staged[gl_WorkGroupSize.x];

void main() {
    uint i = gl_GlobalInvocationID.x;
    uint value = source[gl_NumWorkGroups.x * gl_WorkGroupSize.x - 1 - i];
    if (THROUGH_SHARED_MEMORY) {
        staged[gl_LocalInvocationID.x] = value;
        barrier();
        value = staged[gl_WorkGroupSize.x - 1 - gl_LocalInvocationID.x];
    }
    result[i] = 3 * value + source[0] + i;
}
