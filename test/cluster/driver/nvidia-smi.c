// A stand-in for nvidia-smi, which ignores its arguments and prints the UUID of each GPU whose device
// file is present. It runs in a container only if the driver was mounted and the loader was told of it.
#include <nvml.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  nvmlReturn_t code = nvmlInit();
  if (code != NVML_SUCCESS) {
    fprintf(stderr, "Failed to initialize NVML: %s\n", nvmlErrorString(code));
    return 1;
  }
  nvmlDevice_t device;
  for (unsigned i = 0, minor; nvmlDeviceGetHandleByIndex(i, &device) == NVML_SUCCESS; i++) {
    char path[32], uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    nvmlDeviceGetMinorNumber(device, &minor);
    nvmlDeviceGetUUID(device, uuid, sizeof uuid);
    snprintf(path, sizeof path, "/dev/nvidia%u", minor);
    if (access(path, F_OK) == 0) puts(uuid);
  }
  return 0;
}
