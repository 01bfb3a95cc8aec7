#version 450
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Pixels { uint pixels[]; };  // four to a word
layout(binding = 1) buffer Counts { uint counts[256]; };

#if PRIVATIZED
shared uint tally[256];
#else
#define tally counts
#endif

void main() {
    uint i = gl_GlobalInvocationID.x, bin = gl_LocalInvocationID.x;
#if PRIVATIZED
    tally[bin] = 0;
    barrier();
#endif
    if (i < pixels.length()) {
        for (int shift = 0; shift < 32; shift += 8) atomicAdd(tally[bitfieldExtract(pixels[i], shift, 8)], 1);
    }
#if PRIVATIZED
    barrier();
    atomicAdd(counts[bin], tally[bin]);
#endif
}
