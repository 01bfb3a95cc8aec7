// Bytes, shorts, vectors and doubles in scratch memory: the key schedule of RC4, and tallies by it.
struct Tally { uvec3 sums; uint16_t visits; double weight; };

void main() {
    uint8_t state[256];
    Tally tallies[24];
    for (uint i = 0; i < 256u; i++) state[i] = uint8_t(i);
    for (uint i = 0; i < 24u; i++) tallies[i] = Tally(uvec3(i), uint16_t(0), 0.5lf);
    for (uint i = 0, j = 0; i < 96u; i++) {
        uint8_t held = state[i];
        j = j + held + (word(i / 4u % INPUTS) >> i % 4u * 8u) & 255u;
        state[i] = state[j];
        state[j] = held;
        tallies[j % 24u].sums += uvec3(i, j, held);
        tallies[j % 24u].visits++;
        tallies[j % 24u].weight += double(j);
    }
    for (uint i = 0; i < INPUTS; i++) {
        Tally tally = tallies[word(i) % 24u];
        put(int(int8_t(state[word(i) >> 24]))); put(uvec4(tally.sums, tally.visits)); put(float(tally.weight));
    }
}
