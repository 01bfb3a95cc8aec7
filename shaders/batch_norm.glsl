// `WORD batch_norm[]` holds each channel's scale, then each shift, each mean and each variance.
vec4 normalized(vec4 values, uvec4 channel, uint channels) {
    uvec4 shift = channel + channels, mean = shift + channels, variance = mean + channels;
    vec4 factor = LOAD_EACH(batch_norm, channel) * inversesqrt(LOAD_EACH(batch_norm, variance) + p.epsilon);
    return fma(values - LOAD_EACH(batch_norm, mean), factor, LOAD_EACH(batch_norm, shift));
}
