// The activation functions. A NaN stays a NaN, and an infinity gives the limit. Drivers may assume that
// there is no NaN, so it is found by its bits. src/ops/activation/reference.rs bounds the errors.

bool is_nan(float x) {
    return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u;
}

// As signed integers, only negative numbers lie at or below the bits of minus infinity.
float relu(float x) {
    return floatBitsToInt(x) > int(0xff800000u) ? x : 0.0;
}

// x times the normal distribution function. The tail beyond a is exp(-a^2 / 2) t P(t), where P is a
// least-squares fit with a relative error under 3e-8.
float gelu(float x) {
    float a = min(abs(x), 15.0), t = 1.0 / (1.0 + 0.25 * a);
    float fit = 0.017486429 * t - 0.06778181;
    fit = fit * t + 0.06355817;
    fit = fit * t + 0.012296804;
    fit = fit * t + 0.026383342;
    fit = fit * t + 0.07916533;
    fit = fit * t + 0.0746503;
    fit = fit * t + 0.09493253;
    fit = fit * t + 0.09956486;
    fit = fit * t + 0.09974406;
    float tail = exp(-0.5 * a * a) * (t * fit);
    return is_nan(x) ? x : (x < 0.0 ? -a * tail : x * (1.0 - tail));
}

float sigmoid(float x) {
    float decay = exp(-min(abs(x), 128.0));
    return is_nan(x) ? x : (x < 0.0 ? decay : 1.0) / (1.0 + decay);
}

// The built-in tanh may cancel near zero, and overflow to NaN.
float stable_tanh(float x) {
    float a = min(abs(x), 16.0), s = a * a, decay = exp(-2.0 * a);
    float series = a + a * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    float magnitude = a < 0.25 ? series : (1.0 - decay) / (1.0 + decay);
    return is_nan(x) ? x : (x < 0.0 ? -magnitude : magnitude);
}

vec4 relu(vec4 x) { return vec4(relu(x.x), relu(x.y), relu(x.z), relu(x.w)); }
vec4 gelu(vec4 x) { return vec4(gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w)); }
vec4 sigmoid(vec4 x) { return vec4(sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w)); }
vec4 stable_tanh(vec4 x) { return vec4(stable_tanh(x.x), stable_tanh(x.y), stable_tanh(x.z), stable_tanh(x.w)); }

// `kind` is Activation::code: a constant, or the same for the whole launch.
float activate(uint kind, float x) {
    if (kind == 1u) return relu(x);
    if (kind == 2u) return gelu(x);
    if (kind == 3u) return sigmoid(x);
    if (kind == 4u) return stable_tanh(x);
    return x;
}

vec4 activate(uint kind, vec4 x) {
    if (kind == 1u) return relu(x);
    if (kind == 2u) return gelu(x);
    if (kind == 3u) return sigmoid(x);
    if (kind == 4u) return stable_tanh(x);
    return x;
}
