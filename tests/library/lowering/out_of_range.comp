layout(binding = 2) buffer Words { uint words[]; };
layout(binding = 2) buffer Quads { uvec4 quads[]; };
layout(push_constant) uniform Pushed { uint list[4]; } pushed;
shared uint staged[GROUP];
shared uint neighbour[GROUP];

void main() {
    // Just past the end, negative, and as far as a 32-bit offset goes without wrapping.
    uint beyond = uint[](0u, -uint(words.length()) - 1u, 0x3fffffffu - words.length(), word(0) >> 3)[LOCAL & 3u];
    uint at = words.length() + beyond;
    put(words[at]); put(atomicAdd(words[at], 1u)); put(quads[quads.length() + 1u + (LOCAL & 1u)]);
    words[at] = 1u;
    quads[quads.length() + 1u + (LOCAL & 1u)] = uvec4(1);

    uint local[4] = uint[](1u, 2u, 3u, word(1));
    local[4u + (LOCAL & 3u)] = 9u;
    staged[LOCAL] = 1u; neighbour[LOCAL] = 2u;
    barrier();
    staged[GROUP + LOCAL] = 9u; neighbour[GROUP + LOCAL] = 9u;
    barrier();
    put(local[at]); put(staged[GROUP + LOCAL]); put(pushed.list[4u + LOCAL]);

    // The last of each is in range, and unchanged.
    put(words[words.length() - 1]); put(local[3]); put(staged[LOCAL]); put(neighbour[LOCAL]); put(pushed.list[3u - (LOCAL & 1u)]);
}
