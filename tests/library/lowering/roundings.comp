#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require

layout(binding = 1) buffer Doubles { double doubles[]; };
layout(binding = 1) buffer Floats { float floats[]; };

void main() {
    // Positive and finite, down to denormals.
    float a = uintBitsToFloat(word(2) >> word(4) % 12u + 2u), b = uintBitsToFloat(word(3) >> 2 | 1u << 29);
    double x = word(2), y = word(3) | 1u;
    put(a / b); put(sqrt(a));
    put(unpackDouble2x32(x / y)); put(unpackDouble2x32(sqrt(x)));
    uint own = INVOCATION * ROW + column;
    doubles[own / 2u] = x;
    atomicAdd(doubles[own / 2u], y * 0.3lf);
    floats[own + 2u] = real(5);
    atomicMax(floats[own + 2u], real(6));
}
