struct Cell { bool is_odd; vec3 position; uvec2 pair; };

shared uint sums[GROUP];
shared uint keys[GROUP];
shared float tile[8][9];
shared Cell cells[GROUP];
layout(binding = 2) coherent buffer Mailbox { uvec2 mailbox[]; };

void main() {
    put(uvec4(gl_GlobalInvocationID, gl_NumWorkGroups.x)); put(uvec4(gl_LocalInvocationID, gl_NumWorkGroups.z));

    // A prefix sum.
    sums[LOCAL] = word(0);
    for (uint distance = 1; distance < GROUP; distance *= 2u) {
        barrier();
        uint earlier = LOCAL >= distance ? sums[LOCAL - distance] : 0u;
        barrier();
        sums[LOCAL] += earlier;
    }
    put(sums[LOCAL]);

    // A bitonic sort.
    keys[LOCAL] = word(1);
    for (uint size = 2; size <= GROUP; size *= 2u) {
        for (uint distance = size / 2u; distance > 0u; distance /= 2u) {
            barrier();
            uint other = LOCAL ^ distance;
            if (other > LOCAL && (keys[LOCAL] > keys[other]) == ((LOCAL & size) == 0u)) {
                uint key = keys[LOCAL]; keys[LOCAL] = keys[other]; keys[other] = key;
            }
        }
    }

    tile[LOCAL / 8u][LOCAL % 8u] = whole(2);
    cells[LOCAL] = Cell((word(3) & 1u) == 1u, vec3(whole(4), whole(5), whole(6)), uvec2(word(7), LOCAL));
    mailbox[INVOCATION] = uvec2(word(0), word(1));
    memoryBarrierBuffer();
    barrier();
    put(keys[LOCAL]); put(tile[LOCAL % 8u][LOCAL / 8u]); put(mailbox[INVOCATION ^ 37u]);
    Cell cell = cells[GROUP - 1u - LOCAL];
    put(cell.is_odd); put(cell.position); put(cell.pair);
}
