// Two levels of subgroup operations, whose results are the same at any subgroup size.
shared uvec2 partial[GROUP];
shared float greatest[GROUP];

void main() {
    uvec2 own = uvec2(subgroupAdd(word(0)), subgroupXor(word(1)));
    float top = subgroupMax(real(2));
    uint before = subgroupExclusiveAdd(word(0));
    if (subgroupElect()) { partial[gl_SubgroupID] = own; greatest[gl_SubgroupID] = top; }
    barrier();
    uvec2 total = uvec2(0);
    for (uint i = gl_SubgroupInvocationID; i < gl_NumSubgroups; i += gl_SubgroupSize) {
        total = uvec2(total.x + partial[i].x, total.y ^ partial[i].y);
        top = max(top, greatest[i]);
    }
    for (uint i = 0; i < gl_SubgroupID; i++) before += partial[i].x;
    put(subgroupAdd(total.x)); put(subgroupXor(total.y)); put(subgroupMax(top)); put(before);

    uint butterfly = word(3);
    for (uint distance = 1; distance < 4u; distance *= 2u) butterfly += subgroupShuffleXor(butterfly, distance);
    put(butterfly);
}
