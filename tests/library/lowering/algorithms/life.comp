// Conway's game on a torus of 64 rows of 32 cells, with adders made of bitwise operations.
shared uint rows[2][GROUP];

uint rotate(uint row, uint by) { return row << by | row >> 32u - by; }

void main() {
    rows[0][LOCAL] = word(2);
    for (uint generation = 0; generation < 9u; generation++) {
        barrier();
        uint now = generation & 1u, ones = 0, twos = 0, crowded = 0;
        for (uint near = 0; near < 9u; near++) {
            if (near == 4u) continue;
            uint row = rows[now][(LOCAL + GROUP - 1u + near / 3u) % GROUP];
            if (near % 3u != 1u) row = rotate(row, near % 3u == 0u ? 1u : 31u);
            crowded |= twos & ones & row;
            twos ^= ones & row;
            ones ^= row;
        }
        rows[now ^ 1u][LOCAL] = twos & ~crowded & (ones | rows[now][LOCAL]);
    }
    put(rows[1][LOCAL]);
}
