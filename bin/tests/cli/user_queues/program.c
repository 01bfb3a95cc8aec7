// Takes a code object and a kernel's name. Runs that twice, and prints the first word of its buffer.
#include <stddef.h>
#include <stdio.h>

int hipMalloc(void **, size_t);
int hipMemset(void *, int, size_t);
int hipMemcpy(void *, const void *, size_t, int);
int hipModuleLoad(void **, const char *);
int hipModuleGetFunction(void **, void *, const char *);
int hipModuleLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
int hipDeviceSynchronize(void);

int main(int count, char **words) {
    enum { DEVICE_TO_HOST = 2 };
    void *buffer, *module, *kernel, *arguments[] = {&buffer};
    unsigned result = 0;
    int failed = count != 3 || hipMalloc(&buffer, 4096) || hipMemset(buffer, 1, 4096) || hipModuleLoad(&module, words[1])
        || hipModuleGetFunction(&kernel, module, words[2]);
    for (int turn = 0; turn < 2; turn++) {
        failed = failed || hipModuleLaunchKernel(kernel, 2, 1, 1, 128, 1, 1, 0, NULL, arguments, NULL);
    }
    failed = failed || hipDeviceSynchronize() || hipMemcpy(&result, buffer, sizeof result, DEVICE_TO_HOST);
    printf("%#x\n", result);
    return failed;
}
