// Each key finds its place in the merged run by a binary search of the other run.
shared int keys[GROUP];

void main() {
    keys[LOCAL] = int(word(3)) >> 24;
    for (uint run = 1; run < GROUP; run *= 2u) {
        barrier();
        int key = keys[LOCAL];
        uint other = (LOCAL ^ run) & ~(run - 1u), low = 0, high = run;
        while (low < high) {
            uint middle = (low + high) / 2u;
            int seen = keys[other + middle];
            if (seen < key || seen == key && other < LOCAL) low = middle + 1u; else high = middle;
        }
        barrier();
        keys[(LOCAL & ~(2u * run - 1u)) + LOCAL % run + low] = key;
    }
    barrier();
    put(keys[LOCAL]);
}
