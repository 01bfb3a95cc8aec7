void operate(uint x) {
    put(subgroupElect()); put(subgroupAny(x % 29u == 0u)); put(subgroupAll(x % 29u != 0u));
    put(subgroupAllEqual(x)); put(subgroupAllEqual(vec2(gl_WorkGroupID.x, 1)));
    uvec4 odd = subgroupBallot((x & 1u) == 1u);
    put(odd); put(subgroupBallotBitCount(odd)); put(subgroupBallotInclusiveBitCount(odd)); put(subgroupBallotExclusiveBitCount(odd));
    put(subgroupInverseBallot(odd)); put(subgroupBallotBitExtract(odd, 5u));
    put(subgroupBallotFindLSB(odd)); put(subgroupBallotFindMSB(odd));
    put(subgroupBroadcastFirst(x));
    put(subgroupAdd(x)); put(subgroupInclusiveAdd(x)); put(subgroupExclusiveAdd(x)); put(subgroupClusteredAdd(x, 8u));
    put(subgroupMul(x | 1u)); put(subgroupExclusiveMin(int(x))); put(subgroupExclusiveMax(int(x))); put(subgroupMax(x));
    put(subgroupExclusiveAnd(x)); put(subgroupClusteredOr(x, 2u)); put(subgroupXor(x)); put(subgroupXor((x & 1u) == 1u));
    put(subgroupAdd(float(x & 255u))); put(subgroupExclusiveMin(float(x & 255u)));
    put(unpackDouble2x32(subgroupMax(double(x))));
}

uint sum_by_key(uint x, uint key) {
    [[dont_unroll]] for (uint high = 0; high < 4u; high += 2u) {
        [[dont_unroll]] for (uint low = 0; low < 2u; low++) {
            if (subgroupAny(key == high + low) && key == high + low) return subgroupAdd(x);
        }
    }
    return 0u;
}

void main() {
    uint x = word(0), lane = gl_SubgroupInvocationID;
    put(gl_SubgroupSize); put(lane); put(gl_SubgroupID); put(gl_NumSubgroups);
    put(gl_SubgroupEqMask); put(gl_SubgroupLtMask); put(gl_SubgroupLeMask); put(gl_SubgroupGtMask); put(gl_SubgroupGeMask);
    put(subgroupBroadcast(x, 3u)); put(subgroupShuffle(x, word(1) % gl_SubgroupSize)); put(subgroupShuffleXor(x, 17u));
    uint up = subgroupShuffleUp(x, 2u), down = subgroupShuffleDown(x, 3u);
    put(lane >= 2u ? up : 0u); put(lane + 3u < gl_SubgroupSize ? down : 0u);
    put(subgroupQuadBroadcast(x, 2u)); put(subgroupQuadSwapHorizontal(x)); put(subgroupQuadSwapVertical(x)); put(subgroupQuadSwapDiagonal(x));

    // Each turn takes the lanes that share a key, and they sum before they leave the loop.
    // With no other way out, spirv-opt would itself move the sum after the loop.
    uint key = word(2) & 3u, total = 0;
    for (uint turn = 0; turn < gl_SubgroupSize; turn++) {
        if (key == subgroupBroadcastFirst(key)) {
            total = subgroupAdd(x);
            break;
        }
    }
    put(total); put(sum_by_key(x, key));

    // The two arms must not be merged.
    if (key == 0u) put(subgroupBallot(true)); else put(subgroupBallot(true));

    // Once with every lane, and once with some.
    [[dont_unroll]] for (uint turn = 0; turn < 2u; turn++) {
        if (turn == 0u || key != 0u) operate(x);
    }
}
