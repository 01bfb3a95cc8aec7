kernel void scale(global const float *x, global float *y, uint n, float alpha) {
    // What get_global_id(0) is, with no device library to link.
    uint i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
             __builtin_amdgcn_workitem_id_x();
    if (i < n) y[i] = alpha * x[i];
}
