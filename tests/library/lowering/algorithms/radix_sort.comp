// A stable sort by the low byte, two bits a pass, with four counters packed into each scanned word.
shared uint keys[GROUP];
shared uint ranks[GROUP];

void main() {
    uint key = word(2);
    for (uint shift = 0; shift < 8u; shift += 2u) {
        uint place = (key >> shift & 3u) * 8u, sum = 1u << place;
        for (uint distance = 1; distance <= GROUP; distance *= 2u) {
            ranks[LOCAL] = sum;
            barrier();
            if (LOCAL >= distance) sum += ranks[LOCAL - distance];
            barrier();
        }
        uint starts = ranks[GROUP - 1u] * 0x01010100u;
        keys[(starts + sum >> place & 255u) - 1u] = key;
        barrier();
        key = keys[LOCAL];
    }
    put(key);
}
