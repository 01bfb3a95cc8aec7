// Counts bytes in shared memory, four counters to a word, and merges the groups in a buffer.
layout(binding = 2) buffer Histogram { uint totals[]; };
shared uint counters[64];

void main() {
    counters[LOCAL] = 0u;
    barrier();
    for (uint i = LOCAL; i < GROUP * INPUTS; i += GROUP) {
        uint bytes = inputs[gl_WorkGroupID.x * GROUP * INPUTS + i];
        for (int shift = 0; shift < 32; shift += 8) {
            uint value = bitfieldExtract(bytes, shift, 8);
            atomicAdd(counters[value / 4u], 1u << value % 4u * 8u);
        }
    }
    barrier();
    put(counters[LOCAL]);
    for (uint bin = LOCAL; bin < totals.length(); bin += GROUP) {
        uint count = counters[bin / 4u] >> bin % 4u * 8u & 255u;
        if (count != 0u) atomicAdd(totals[bin], count);
    }
}
