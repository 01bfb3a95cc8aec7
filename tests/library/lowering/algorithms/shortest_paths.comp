// Bellman and Ford's relaxation, repeated until the work-group agrees that nothing changed.
shared uint distances[GROUP];
shared bool changed;

void main() {
    distances[LOCAL] = LOCAL == 0u ? 0u : 1u << 30;
    do {
        barrier();
        if (LOCAL == 0u) changed = false;
        uint own = distances[LOCAL];
        barrier();
        for (uint edge = 2; edge < 6u; edge++) {
            uint through = own + (word(edge) >> 26) + 1u;
            if (atomicMin(distances[word(edge) % GROUP], through) > through) changed = true;
        }
        barrier();
    } while (changed);
    put(distances[LOCAL]);
}
