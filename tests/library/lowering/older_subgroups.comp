#extension GL_ARB_gpu_shader_int64 : require
#extension GL_ARB_shader_ballot : require
#extension GL_ARB_shader_group_vote : require

// Pairs that must be equal: an operation of OpenGL's extensions, and its successor.
void main() {
    uint x = word(2), key = word(3) & 3u;
    put(readInvocationARB(x, 5u)); put(subgroupBroadcast(x, 5u));
    put(gl_SubGroupSizeARB); put(gl_SubgroupSize);
    put(uint(gl_SubGroupLtMaskARB)); put(gl_SubgroupLtMask.x);
    for (uint turn = 0; turn < 4u; turn++) {
        if (key == readFirstInvocationARB(key)) {
            uvec2 odd = unpack32(ballotARB(x % 2u == 1u));
            put(odd.x ^ odd.y * 3u); put(subgroupBallot(x % 2u == 1u).x ^ subgroupBallot(x % 2u == 1u).y * 3u);
            put(readFirstInvocationARB(x)); put(subgroupBroadcastFirst(x));
            put(anyInvocationARB(x % 13u == 0u)); put(subgroupAny(x % 13u == 0u));
            put(allInvocationsARB(x % 13u != 0u)); put(subgroupAll(x % 13u != 0u));
            put(allInvocationsEqualARB(x % 13u == 0u)); put(subgroupAllEqual(x % 13u == 0u));
            break;
        }
    }
}
