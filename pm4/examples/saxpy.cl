// y = a * x + y. It uses compiler built-ins only, so it needs no device library.
kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void saxpy(global const float *x, global float *y, float a, uint n) {
    uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (i < n)
        y[i] = a * x[i] + y[i];
}
