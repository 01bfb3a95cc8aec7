// A work-efficient scan up and down a tree, restarted wherever a flag is set.
struct Run { uint sum; bool restarts; };
shared Run runs[2 * GROUP];

Run join(Run left, Run right) {
    return Run(right.restarts ? right.sum : left.sum + right.sum, left.restarts || right.restarts);
}

void main() {
    for (uint i = 0; i < 2u; i++) runs[2u * LOCAL + i] = Run(word(i), word(2u + i) % 11u == 0u);
    for (uint span = 1; span <= GROUP; span *= 2u) {
        barrier();
        uint at = (LOCAL + 1u) * 2u * span - 1u;
        if (at < 2u * GROUP) runs[at] = join(runs[at - span], runs[at]);
    }
    for (uint span = GROUP / 2u; span > 0u; span /= 2u) {
        barrier();
        uint at = (LOCAL + 1u) * 2u * span - 1u;
        if (at + span < 2u * GROUP) runs[at + span] = join(runs[at], runs[at + span]);
    }
    barrier();
    put(runs[LOCAL].sum); put(runs[LOCAL + GROUP].sum); put(runs[LOCAL].restarts);
}
