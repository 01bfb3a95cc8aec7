// Squares numbers on the first platform that has a device.

#define CL_TARGET_OPENCL_VERSION 110
#include <CL/cl.h>
#include <assert.h>
#include <stdio.h>

int main(void) {
    const char *source = "kernel void square(global uint *y) { uint i = get_global_id(0); y[i] = i * i; }";
    cl_platform_id platforms[8];
    cl_device_id device;
    cl_uint count = 0, y[64];
    clGetPlatformIDs(8, platforms, &count);
    do assert(count-- > 0);
    while (clGetDeviceIDs(platforms[count], CL_DEVICE_TYPE_ALL, 1, &device, 0));

    cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, 0);
    cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
    assert(!clBuildProgram(program, 0, 0, "", 0, 0));
    cl_kernel kernel = clCreateKernel(program, "square", 0);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof y, 0, 0);
    assert(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    assert(!clEnqueueNDRangeKernel(queue, kernel, 1, 0, &(size_t){64}, 0, 0, 0, 0));
    assert(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof y, y, 0, 0, 0));
    printf("%u\n", y[63]);
}
