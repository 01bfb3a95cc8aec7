// Zero for a zero vector, and NaN for one with an infinity.
float inverse_length(float squares) {
    uint size = floatBitsToUint(squares) & 0x7FFFFFFFu;
    uint inverse = floatBitsToUint(inversesqrt(squares));
    return uintBitsToFloat(size < 0x00800000u ? 0 : size < 0x7F800000u ? inverse : 0x7FC00000u);
}
