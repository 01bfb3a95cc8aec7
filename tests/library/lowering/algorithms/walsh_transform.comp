// Butterflies on complex numbers, with quarter turns for twiddles, in bit-reversed order.
shared vec2 points[2 * GROUP];

void main() {
    for (uint i = 0; i < 2u; i++) points[bitfieldReverse(LOCAL + i * GROUP) >> 25] = vec2(whole(2u + i), whole(4u + i));
    for (uint span = 1; span <= GROUP; span *= 2u) {
        barrier();
        uint within = LOCAL & span - 1u, at = 2u * LOCAL - within;
        vec2 a = points[at], b = points[at + span];
        if (2u * within >= span) b = mat2(0, -1, 1, 0) * b;
        points[at] = a + b;
        points[at + span] = a - b;
    }
    barrier();
    put(points[LOCAL]); put(points[LOCAL + GROUP]);
}
