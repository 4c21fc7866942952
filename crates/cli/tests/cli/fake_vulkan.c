// As much of a Vulkan loader as it takes to list devices. The string GPUS has the number of each one's type:
//   1  integrated    2  discrete    3  virtual    4  software
// They all have Vulkan 1.1, so none opens. A device's handle is its number plus 1.

#include <stdio.h>
#include <string.h>

static int create(void *info, void *allocator, long *instance) { *instance = 1; return 0; }
static int extensions(char *layer, unsigned *count, void *list) { *count = 0; return 0; }

static int devices(long instance, unsigned *count, long *list) {
    *count = strlen(GPUS);
    for (unsigned at = 0; list && at < *count; at++) list[at] = at + 1;
    return 0;
}

static void properties(long device, struct { unsigned version, ids[3], type; char name[256]; } *start) {
    start->version = 1 << 22 | 1 << 12;
    start->type = GPUS[device - 1] - '0';
    sprintf(start->name, "type %u", start->type);
}

void *vkGetInstanceProcAddr(long instance, char *name) {
    return !strcmp(name, "vkCreateInstance")                         ? (void *)create
           : !strcmp(name, "vkEnumerateInstanceExtensionProperties") ? (void *)extensions
           : !strcmp(name, "vkEnumeratePhysicalDevices")             ? (void *)devices
           : !strcmp(name, "vkGetPhysicalDeviceProperties")          ? (void *)properties
                                                                     : NULL;
}
