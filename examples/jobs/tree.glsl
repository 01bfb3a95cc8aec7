layout(local_size_x_id = 0) in;  // a power of two

shared float partial[gl_WorkGroupSize.x];

// The sum over the work-group.
float group_sum(float value) {
    uint own = gl_LocalInvocationID.x;
    partial[own] = value;
    for (uint half_size = gl_WorkGroupSize.x / 2; half_size > 0; half_size /= 2) {
        barrier();
        if (own < half_size) partial[own] += partial[own + half_size];
    }
    barrier();
    return partial[0];
}
