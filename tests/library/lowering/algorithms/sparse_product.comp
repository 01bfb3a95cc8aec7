// A sparse matrix in compressed rows times a vector: uneven loops of dependent loads.
struct Entry { uint index; uint value; };
layout(binding = 2) readonly buffer Matrix { uint lengths[128]; Entry entries[]; };

void main() {
    uint start = 0;
    for (uint row = 0; row < INVOCATION; row++) start += lengths[row] % 7u;
    float sum = 0;
    for (uint at = start; at < min(start + lengths[INVOCATION] % 7u, entries.length()); at++) {
        Entry entry = entries[at];
        sum += float(int(entry.value) >> 24) * float(inputs[entry.index % inputs.length()] & 1023u);
    }
    put(sum); put(start);
}
