// A sum, and a least value with its index, halved in shared memory.
shared uint sums[GROUP];
shared uvec2 least[GROUP];

void main() {
    sums[LOCAL] = word(0) + word(1);
    least[LOCAL] = uvec2(word(2) >> 26, LOCAL);
    for (uint rest = GROUP / 2u; rest > 0u; rest /= 2u) {
        barrier();
        if (LOCAL >= rest) continue;
        sums[LOCAL] += sums[LOCAL + rest];
        uvec2 own = least[LOCAL], other = least[LOCAL + rest];
        if (other.x < own.x || other.x == own.x && other.y < own.y) least[LOCAL] = other;
    }
    barrier();
    put(sums[0]); put(least[0]);
}
