#version 450

// The kernel of `gpuderby doctor`'s trial of barriers. Word i of the data holds a stamp plus a
// multiple of i. A dispatch either stamps the data or checks it, so the host reads only the tally.

layout(local_size_x = 64) in;

layout(binding = 0) buffer Data { uint data[]; };
layout(binding = 1) buffer Tally { uint checks; uint mistakes; };

layout(push_constant) uniform Arguments {
    uint stamp;
    // The length of the data, a power of two, less one. A check may have more invocations than that.
    uint mask;
    uint delay;
    // Makes the access wait for the delay. The compiler cannot know its value.
    uint zero;
};

const uint STAMP = 0, INCREMENT = 1, CHECK = 2, CHECK_BY_SCALAR_LOADS = 3;
// A constant, since the compiler uses scalar loads only where no store can come before them.
layout(constant_id = 0) const uint ACTION = STAMP;
const uint WORDS_OF_A_LINE = 16;

uint stamped(uint i) {
    return stamp + 0x9E3779B1u * i;
}

void main() {
    // A slow dispatch comes late to the end of the data, and any other starts there.
    uint last = gl_NumWorkGroups.x - 1;
    uint group = delay == 0 ? last - gl_WorkGroupID.x : gl_WorkGroupID.x;
    uint noise = stamp;
    for (uint left = group == last ? delay : 0; left > 0; left--) {
        noise = (noise ^ noise >> 7) * 0x2545F491u + left;
    }
    uint first = (group * gl_WorkGroupSize.x + (noise & zero)) & mask;
    uint i = first + gl_LocalInvocationID.x;

    if (ACTION == STAMP) {
        data[i] = stamped(i);
    } else if (ACTION == INCREMENT) {
        data[i]++;
    } else {
        uint difference = 0;
        if (ACTION == CHECK) {
            difference = data[i] ^ stamped(i);
        } else {
            for (uint line = 0; line < gl_WorkGroupSize.x; line += WORDS_OF_A_LINE) {
                difference |= data[first + line] ^ stamped(first + line);
            }
        }
        if (difference != 0) {
            atomicAdd(mistakes, 1);
        }
        if (gl_GlobalInvocationID.x == 0) {
            atomicAdd(checks, 1);
        }
    }
}
