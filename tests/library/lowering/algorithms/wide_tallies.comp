// Every atomic on 64 bits, in shared memory and in a buffer. No result depends on their order.
layout(binding = 2) buffer Tallies { uint64_t words[6]; int64_t signs[2]; uint64_t own[]; } tallies;
shared uint64_t words[6];
shared int64_t signs[2];
shared uint64_t own[GROUP];

#define COMBINE(words, signs, place) \
    atomicAnd(words[0], x | 0xfff0fff0fff0fff0ul); atomicOr(words[1], 1ul << x % 61ul); atomicXor(words[2], x); \
    atomicMin(words[3], x); atomicMax(words[4], x); atomicAdd(words[5], x); \
    atomicMin(signs[0], int64_t(x)); atomicMax(signs[1], int64_t(x)); \
    put(unpack32(atomicExchange(place, x))); put(unpack32(atomicCompSwap(place, x & ~1ul, 9ul))); \
    put(unpack32(atomicMax(place, 1ul << 63))); put(unpack32(atomicXor(place, x)));

void main() {
    uint64_t x = pack64(uvec2(word(2), word(3)));
    if (LOCAL < 6u) words[LOCAL] = 0x0f0f0f0f0f0f0f0ful;
    if (LOCAL < 2u) signs[LOCAL] = 0l;
    own[LOCAL] = LOCAL;
    barrier();
    COMBINE(words, signs, own[LOCAL])
    COMBINE(tallies.words, tallies.signs, tallies.own[INVOCATION])
    barrier();
    put(unpack32(words[LOCAL % 6u])); put(uvec2(unpack32(signs[LOCAL & 1u])));
}
