// Softened gravity from all bodies, a tile at a time.
shared vec4 bodies[GROUP];

vec4 body(uint index) {
    uint at = index * INPUTS + 2u;
    return vec4(uvec4(inputs[at], inputs[at + 1u], inputs[at + 2u], inputs[at + 3u]) >> 8) / 16777216.0;
}

void main() {
    vec3 position = body(INVOCATION).xyz, pull = vec3(0);
    for (uint tile = 0; tile < gl_NumWorkGroups.x; tile++) {
        bodies[LOCAL] = body(tile * GROUP + LOCAL);
        barrier();
        for (uint other = 0; other < GROUP; other++) {
            vec3 apart = bodies[other].xyz - position;
            float inverse = inversesqrt(dot(apart, apart) + 0.25);
            pull += apart * (bodies[other].w / 128.0 * inverse * inverse * inverse);
        }
        barrier();
    }
    put(pull); put(length(pull)); put(normalize(position + 1.0));
}
