#version 430
layout(local_size_x = 64) in;

struct Particle {
    vec4 position;
    vec4 velocity;
};
layout(std430, binding = 0) buffer Particles { Particle particles[]; };

uniform vec3 gravity;
uniform mat3 turn;
uniform float dt = 0.01;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= particles.length()) return;
    vec3 velocity = turn * particles[i].velocity.xyz + dt * gravity;
    particles[i].velocity.xyz = velocity;
    particles[i].position.xyz += dt * velocity;
}
