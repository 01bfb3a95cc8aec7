// A depth-first walk with a stack of structs, pruned differently in each invocation.
struct Visit { uint node; uint depth; float cost; };

void main() {
    Visit stack[12];
    uint height = 1, leaves = 0, best = 0;
    float least = 1e9;
    stack[0] = Visit(1u, 0u, 0.0);
    while (height > 0u) {
        Visit at = stack[--height];
        if (at.cost >= least) continue;
        if (at.depth == 6u) { leaves++; best = at.node; least = at.cost; continue; }
        for (uint child = 2u * at.node; child < 2u * at.node + 2u; child++) {
            uint toll = (inputs[child * INPUTS + 5u] ^ word(2)) >> 27;
            stack[height++] = Visit(child, at.depth + 1u, at.cost + float(toll));
        }
    }
    put(leaves); put(best); put(least);
}
