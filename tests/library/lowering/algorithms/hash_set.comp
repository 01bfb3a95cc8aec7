// Open addressing by compare-and-swap. Who wins a slot varies, but not what the set holds.
shared uint slots[2 * GROUP];
shared uint distinct;

void main() {
    slots[LOCAL] = slots[LOCAL + GROUP] = 0u;
    if (LOCAL == 0u) distinct = 0u;
    barrier();
    uint key = word(2) % 90u + 1u;
    for (uint at = key * 2654435761u >> 27;; at = (at + 1u) % (2u * GROUP)) {
        uint found = atomicCompSwap(slots[at], 0u, key);
        if (found == 0u) atomicAdd(distinct, 1u);
        if (found == 0u || found == key) break;
    }
    barrier();
    uint wanted = LOCAL + 1u, at = wanted * 2654435761u >> 27;
    while (slots[at] != 0u && slots[at] != wanted) at = (at + 1u) % (2u * GROUP);
    put(distinct); put(slots[at] == wanted);
}
