#extension GL_EXT_null_initializer : require

shared uint counts[150] = {};
shared uint8_t marks[7] = {};

void main() {
    put(counts[149u - LOCAL]); put(counts[LOCAL]); put(uint(marks[LOCAL % 7u]));
    barrier();
    atomicAdd(counts[word(2) % 150u], 1u);
    marks[6] = uint8_t(9);
    barrier();
    put(counts[word(2) % 150u]); put(uint(marks[LOCAL % 7u]));
}
