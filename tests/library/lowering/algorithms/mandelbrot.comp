// Escape times in fixed point, and of Collatz's sequence: every lane leaves its loop at its own time.
int product(int a, int b) {
    int high, low;
    imulExtended(a, b, high, low);
    return high << 8 | int(uint(low) >> 24);
}

void main() {
    ivec2 c = ivec2(int(word(2)) / 96 - (1 << 23), int(word(3)) / 128), z = c;
    uint steps = 0;
    for (; steps < 100u; steps++) {
        ivec2 squares = ivec2(product(z.x, z.x), product(z.y, z.y));
        if (squares.x + squares.y > 4 << 24) break;
        z = ivec2(squares.x - squares.y, 2 * product(z.x, z.y)) + c;
    }
    put(steps); put(uvec2(z));

    uint n = word(4) % 5000u + 1u, peak = n;
    steps = 0;
    do {
        n = n % 2u == 0u ? n / 2u : 3u * n + 1u;
        peak = max(peak, n);
        steps++;
    } while (n > 1u);
    put(steps); put(peak);
}
