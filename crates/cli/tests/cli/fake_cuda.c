// As much of NVIDIA's driver as it takes to open a GPU. The string GPUS has a letter for each:
//   g  good    o  too old    b  busy    c  fails to compile    j  the compiler's library is missing
// A context is its GPU's number plus 1. At exit it prints what the main thread was left with.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __thread long current;

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, current ? "current context: %ld\n" : "current context: none\n", current - 1);
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "a planted failure"; return 0; }

int cuDeviceGetCount(int *count) { *count = strlen(GPUS); return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int len, int device) { snprintf(name, len, "Fake %d", device); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1 << 30; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int major_capability = 75;
    *value = attribute != major_capability ? 0 : GPUS[device] == 'o' ? 6 : 8;
    return 0;
}

int cuDevicePrimaryCtxRetain(long *context, int device) {
    if (GPUS[device] == 'b') return 46;
    *context = device + 1;
    return 0;
}
int cuCtxGetCurrent(long *context) { *context = current; return 0; }
int cuCtxSetCurrent(long context) { current = context; return 0; }

// What a call gives that needs a context, and fails with `error` on a GPU of that kind.
static int in_context(char kind, int error) { return !current ? 201 : GPUS[current - 1] == kind ? error : 0; }

int cuLinkCreate_v2(unsigned count, void *options, void *values, void **link) { return in_context('j', 221); }
int cuLinkAddData_v2(void *link, int kind, void *data, size_t bytes, char *name, unsigned count, void *options,
                     void *values) {
    return in_context('c', 218);
}
int cuLinkDestroy(void *link) { return 0; }

int cuThreadExchangeStreamCaptureMode(int *mode) { return 0; }
int cuStreamCreate(long *stream, unsigned flags) { *stream = 16; return in_context(0, 0); }
int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) { *memory = malloc(bytes); return in_context(0, 0); }
int cuMemAlloc_v2(long *address, size_t bytes) { *address = 256; return in_context(0, 0); }
int cuMemcpyHtoDAsync_v2(long to, void *from, size_t bytes, long stream) { return in_context(0, 0); }
int cuStreamSynchronize(long stream) { return in_context(0, 0); }
int cuStreamDestroy_v2(long stream) { return in_context(0, 0); }
