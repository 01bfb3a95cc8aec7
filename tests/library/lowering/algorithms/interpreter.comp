// Each invocation runs its own program of four-bit instructions: a switch that falls through, in a loop.
void main() {
    uvec4 registers = uvec4(word(0), word(1), 1, 2);
    uint counter = 0, fuel = 60;
    while (fuel-- > 0u) {
        uint code = word(2u + counter / 8u % 6u) >> counter % 8u * 4u, target = code >> 4 & 3u;
        counter++;
        switch (code & 15u) {
        case 0u: registers[target] += registers.x; break;
        case 1u: registers = registers.yzwx;
        case 2u: registers.y ^= registers[target] >> 3; break;
        case 3u: case 4u: if (registers.z < registers.w) { counter += target; continue; } break;
        case 5u: for (uint i = 0; i < target; i++) registers.w = registers.w * 3u + 1u; break;
        case 6u: if (registers.x % 5u == 0u) { put(counter); put(registers); return; }
        case 7u: registers.z = registers.x / (registers.y | 1u); break;
        default: registers[target] -= code;
        }
        registers.x++;
    }
    put(registers);
}
