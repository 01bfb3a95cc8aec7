void main() {
    // Magnitudes from 1 down to 2^-15 show whether a formula cancels near zero.
    float x = ldexp(real(0), -int(word(1) & 15u) * int(LOCAL & 1u)), y = real(2), wide = x * 20;
    put(x); put(y);
    put(sin(x * 3)); put(cos(x * 3)); put(tan(x));
    put(asin(x)); put(acos(x)); put(atan(wide)); put(atan(y, x));
    put(sinh(wide)); put(cosh(wide)); put(tanh(wide)); put(tanh(x * 1e6));
    put(asinh(wide)); put(asinh(x * 1e30)); put(acosh(abs(wide) + 1.5)); put(atanh(x * 0.75));
    put(exp(wide)); put(exp2(wide)); put(log(abs(x) + 2)); put(log2(abs(x) + 2)); put(pow(abs(x) + 0.5, y * 4));
    put(sqrt(abs(x))); put(inversesqrt(abs(x) + 0.5)); put(y / (abs(x) + 0.5)); put(radians(x)); put(degrees(x));
}
