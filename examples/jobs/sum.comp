#version 450
#include "tree.glsl"

layout(binding = 0) readonly buffer Terms { float terms[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Params { uint count; };

void main() {
    float own = 0;
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < count; i += stride) own += terms[i];
    float total = group_sum(own);
    if (gl_LocalInvocationID.x == 0) sums[gl_WorkGroupID.x] = total;
}
