// Keeps a third of the words, in order, by counting ballots.
shared uint counts[GROUP];
shared uint kept[GROUP];

void main() {
    bool keeps = word(0) % 3u == 0u;
    uvec4 ballot = subgroupBallot(keeps);
    if (subgroupElect()) counts[gl_SubgroupID] = subgroupBallotBitCount(ballot);
    kept[LOCAL] = 0u;
    barrier();
    uint at = subgroupBallotExclusiveBitCount(ballot);
    for (uint i = 0; i < gl_SubgroupID; i++) at += counts[i];
    if (keeps) kept[at] = word(1);
    barrier();
    put(kept[LOCAL]); put(at);
}
