// Each invocation sorts an array too large for registers, so that it lies in scratch memory.
const uint COUNT = 150;
uint heap[COUNT];

void sift(uint at, uint end) {
    uint value = heap[at];
    for (uint child; (child = 2u * at + 1u) < end; at = child) {
        if (child + 1u < end && heap[child + 1u] > heap[child]) child++;
        if (heap[child] <= value) break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

void main() {
    for (uint i = 0; i < COUNT; i++) heap[i] = word(i % INPUTS) * (2u * i + 1u);
    for (uint i = COUNT / 2u; i-- > 0u;) sift(i, COUNT);
    for (uint end = COUNT - 1u; end > COUNT - 20u; end--) {
        put(heap[0]);
        heap[0] = heap[end];
        sift(0u, end);
    }
}
