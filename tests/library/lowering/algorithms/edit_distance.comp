// Levenshtein's distance between two strings of four letters, one row at a time.
uint letter(uint string, uint at) { return word(string + at / 16u) >> at % 16u * 2u & 3u; }

void main() {
    uint across = 8u + word(6) % 20u, down = 4u + word(7) % 12u, row[29];
    for (uint x = 0; x <= across; x++) row[x] = x;
    for (uint y = 1; y <= down; y++) {
        uint diagonal = row[0]++;
        for (uint x = 1; x <= across; x++) {
            uint swapped = diagonal + uint(letter(2u, x - 1u) != letter(4u, y - 1u));
            diagonal = row[x];
            row[x] = min(swapped, min(row[x], row[x - 1u]) + 1u);
        }
    }
    put(row[across]);
}
