struct Range { uint low, high; };

uint collatz_steps(uint n) {
    for (uint steps = 0; ; steps++) {
        if (n <= 1u || steps == 40u) return steps;
        n = (n & 1u) != 0u ? 3u * n + 1u : n / 2u;
    }
}

uint gcd(uint a, uint b) {
    // After optimisation these are two phis that feed each other.
    while (b != 0u) { uint t = a % b; a = b; b = t; }
    return a;
}

void widen(inout Range range, uint value, out bool grew) {
    grew = value < range.low || value > range.high;
    range = Range(min(range.low, value), max(range.high, value));
}

bool counted(inout uint calls, bool answer) { calls++; return answer; }

void main() {
    put(collatz_steps(word(0) & 255u)); put(collatz_steps(word(1) & 15u));
    put(gcd(word(2) & 1023u, word(3) & 255u));

    uint sum = 0;
    for (uint i = 0; i < INPUTS; i++) {
        switch (int(word(i) & 7u) - 1) {
        case -1: sum += 3u;
        case 0: sum *= 5u; break;
        case 2: case 3: continue;
        default: sum ^= i;
        case 5: if (sum > 20u) break; sum += 100u;
        }
        uint j = 0;
        do {
            if (((word(i) >> j) & 3u) == 0u) break;
            if ((j & 1u) == 1u) continue;
            sum += j;
        } while (++j < i);
    }
    put(sum);

    uint x = word(4), y = word(5), z = word(6);
    [[dont_unroll]] for (uint i = 0; i < (word(7) & 7u); i++) { uint t = x; x = y; y = z; z = t; }
    put(x); put(y); put(z);

    Range range = Range(word(0), word(0));
    [[unroll]] for (uint i = 1; i < INPUTS; i++) { bool grew; widen(range, word(i), grew); put(grew); }
    put(range.low); put(range.high);

    uint calls = 0;
    put(counted(calls, x < y) && counted(calls, y < z) || counted(calls, z < x)); put(calls);
    if ((x & 1u) == 0u) return;
    put(x);
}
