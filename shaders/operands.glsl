// Reads four elements of a `WORD name[]` in two steps, so that other work can fill the wait between.
//
// FETCHER(fetcher, name, count) defines `Fetched fetcher(uvec4 at, bool is_run)` for an array of `count`
// elements, and `values_of` takes what that gives. An index past the end gives any value. A run of
// neighbours is one wide load, at any alignment.

const uvec4 EACH = uvec4(0, 1, 2, 3);

// Changes no index of any array. Compilers join neighbouring accesses only if they can tell that no
// address wraps around.
uint bounded(uint at) { return min(at, (1u << 30) - 4096); }

// The same for the word that holds an f16.
uint word_of(uint at) { return bounded(at) / 2; }

bool has_room(uint at, uint count) { return at < max(count, 3) - 3; }

#ifdef HALF

struct Fetched {
    uvec3 words;
    // Whether the elements start in the middle of the first word, and so reach the third.
    bool is_odd;
};
#define NOTHING Fetched(uvec3(0), false)

#define FETCHER(fetcher, name, count) \
    Fetched fetcher(uvec4 at, bool is_run) { \
        Fetched fetched = NOTHING; \
        if (is_run && has_room(at.x, count)) { \
            uint first = word_of(at.x); \
            fetched = Fetched(uvec3(name[first], name[first + 1], 0), at.x % 2 != 0); \
            if (fetched.is_odd) fetched.words.z = name[first + 2]; \
        } else if (count != 0) { \
            at = min(at, uvec4(count - 1)); \
            uvec4 bits = uvec4(name[at.x / 2], name[at.y / 2], name[at.z / 2], name[at.w / 2]) >> at % 2 * 16; \
            fetched.words.xy = bits.xz & 0xFFFFu | bits.yw << 16; \
        } \
        return fetched; \
    }

vec4 values_of(Fetched it) {
    return unpack_halves(it.is_odd ? it.words.xy >> 16 | it.words.yz << 16 : it.words.xy);
}

#else

#define Fetched vec4
#define NOTHING vec4(0)

// LLVM would merge the two ways into one of narrow loads, if they read in the same order or were the
// only branches.
#define FETCHER(fetcher, name, count) \
    Fetched fetcher(uvec4 at, bool is_run) { \
        vec4 values = NOTHING; \
        if (is_run && has_room(at.x, count)) { \
            uint first = bounded(at.x); \
            values = vec4(name[first], name[first + 1], name[first + 2], name[first + 3]); \
        } else if (count != 0) { \
            at = min(at, uvec4(count - 1)); \
            values = vec4(name[at.w], name[at.z], name[at.y], name[at.x]).wzyx; \
        } \
        return values; \
    }

vec4 values_of(Fetched it) { return it; }

#endif
