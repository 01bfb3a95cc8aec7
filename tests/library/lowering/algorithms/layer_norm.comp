// Welford's mean and variance of a row, which is then scaled to a variance near one.
void main() {
    float mean = 0, squares = 0;
    for (uint i = 0; i < INPUTS; i++) {
        float step = real(i) - mean;
        mean += step / float(i + 1u);
        squares += step * (real(i) - mean);
    }
    for (uint i = 0; i < INPUTS; i++) put((real(i) - mean) / sqrt(squares / float(INPUTS) + 0.1));
}
