// An online softmax over a work-group's logits, and the activations that go with it.
shared vec2 running[GROUP];

// Each is a greatest logit, and the sum of the exponentials below it.
vec2 join(vec2 a, vec2 b) {
    float top = max(a.x, b.x);
    return vec2(top, a.y * exp(a.x - top) + b.y * exp(b.x - top));
}

void main() {
    float x = real(2) * 3.0;
    vec2 own = vec2(x, 1);
    for (uint distance = 1; distance < GROUP; distance *= 2u) {
        running[LOCAL] = own;
        barrier();
        own = join(own, running[LOCAL ^ distance]);
        barrier();
    }
    put(exp(x - own.x) / own.y); put(log(own.y) / 4.0); put(1.0 / (1.0 + exp(-x)));
    put(0.5 * (1.0 + tanh(0.7978846 * (x + 0.044715 * x * x * x))));
}
