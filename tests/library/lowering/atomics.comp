// Every result is the same in whatever order the invocations run.
layout(binding = 2) buffer Totals { uint histogram[16]; uint words[7]; int signs[2]; uint own[]; } totals;
shared uint bins[4];
shared uint words[5];
shared int signs[2];
shared uint own[GROUP];

#define COMBINE(words, signs) \
    atomicAnd(words[0], word(1) | 0xfff0fff0u); atomicOr(words[1], 1u << word(2) % 23u); atomicXor(words[2], word(3)); \
    atomicMin(words[3], word(4) | 64u); atomicMax(words[4], word(4) >> 1); \
    atomicMin(signs[0], int(word(5)) / 2); atomicMax(signs[1], int(word(5)) / 2);

#define TAKE_TURNS(place) \
    put(atomicExchange(place, 5u)); put(atomicCompSwap(place, 5u + (word(6) & 1u), 9u)); put(atomicAdd(place, word(7))); put(place);

void main() {
    if (LOCAL < 4u) bins[LOCAL] = 0u;
    if (LOCAL < 5u) words[LOCAL] = 0x0f0f0f0fu;
    if (LOCAL < 2u) signs[LOCAL] = 0;
    own[LOCAL] = LOCAL;
    barrier();
    atomicAdd(bins[word(0) & 3u], 1u);
    COMBINE(words, signs)
    TAKE_TURNS(own[LOCAL])
    barrier();
    put(bins[LOCAL & 3u]); put(words[LOCAL % 5u]); put(signs[LOCAL & 1u]);

    atomicAdd(totals.histogram[word(0) & 15u], 1u);
    COMBINE(totals.words, totals.signs)
    TAKE_TURNS(totals.own[INVOCATION])
    atomicAdd(totals.words[5], word(0));
    if (LOCAL % 8u == 0u) {
        uint seen = 0, expected;
        do {
            expected = seen;
            seen = atomicCompSwap(totals.words[6], expected, expected + word(1));
        } while (seen != expected);
    }
}
