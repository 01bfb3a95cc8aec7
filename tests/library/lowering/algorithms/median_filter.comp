// The median of nine by a network of minima and maxima, in three types.
#define MEDIAN(a, b, c) max(min(a, b), min(max(a, b), c))
#define OF_NINE(v) MEDIAN( \
    max(max(min(min(v(0), v(1)), v(2)), min(min(v(3), v(4)), v(5))), min(min(v(6), v(7)), v(8))), \
    MEDIAN(MEDIAN(v(0), v(1), v(2)), MEDIAN(v(3), v(4), v(5)), MEDIAN(v(6), v(7), v(8))), \
    min(min(max(max(v(0), v(1)), v(2)), max(max(v(3), v(4)), v(5))), max(max(v(6), v(7)), v(8))))

uint near(uint n) { return inputs[(INVOCATION + n * 5u) % 128u * INPUTS + 4u]; }
int signed_near(uint n) { return int(near(n)); }
float real_near(uint n) { return float(signed_near(n) >> 9); }

void main() { put(OF_NINE(near)); put(OF_NINE(signed_near)); put(OF_NINE(real_near)); }
