// A stand-in for NVIDIA's libnvidia-ml.so.1, which reports a healthy DGX-1 with eight V100s. It is
// compiled against NVML's real header, with NODE to make the UUIDs differ and VERSION as the driver's.
//
// It has only what Gangline's agent and NVIDIA's own tools call. Any other call ends the process, as
// with a real driver that is too old. It is in C because a Go program cannot safely load a second
// Go runtime.
#include <nvml.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { GPUS = 8, LINKS = 6, FIRST_BUS = 0x18 };

// Each GPU lists the far end of each of its NVLinks.
static const struct nvmlDevice_st {
  int peers[LINKS];
} gpus[GPUS] = {
    {{1, 2, 3, 3, 4, 4}}, {{0, 2, 2, 3, 5, 5}}, {{0, 1, 1, 3, 3, 6}}, {{0, 0, 1, 2, 2, 7}},
    {{0, 0, 5, 6, 7, 7}}, {{1, 1, 4, 6, 6, 7}}, {{2, 4, 5, 5, 7, 7}}, {{3, 4, 4, 5, 6, 6}},
};

static int indexOf(nvmlDevice_t device) { return device.handle - gpus; }

// ANSWER stores a result and reports success.
#define ANSWER(place, ...) return *(place) = (__VA_ARGS__), NVML_SUCCESS

static nvmlReturn_t text(char *into, unsigned size, const char *value) {
  return snprintf(into, size, "%s", value) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static nvmlReturn_t address(int index, nvmlPciInfo_t *pci) {
  *pci = (nvmlPciInfo_t){.bus = FIRST_BUS + index, .pciDeviceId = 0x1DB510DE};
  snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", (unsigned char)pci->bus);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit(void) { return access("/dev/nvidiactl", F_OK) ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS; }
nvmlReturn_t nvmlInitWithFlags(unsigned) { return nvmlInit(); }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return text(version, size, VERSION); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { ANSWER(version, 13000); }

const char *nvmlErrorString(nvmlReturn_t code) {
  return code == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : code == NVML_ERROR_NOT_SUPPORTED ? "Not Supported" : "Unknown Error";
}

// The GPUs.

nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { ANSWER(count, GPUS); }

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
  if (index >= GPUS) return NVML_ERROR_INVALID_ARGUMENT;
  ANSWER(device, (nvmlDevice_t){(struct nvmlDevice_st *)&gpus[index]});
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
  snprintf(uuid, size, "GPU-%08x-0000-4000-8000-%012x", NODE, indexOf(device));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *wanted, nvmlDevice_t *device) {
  char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
  for (unsigned i = 0; nvmlDeviceGetHandleByIndex(i, device) == NVML_SUCCESS; i++) {
    nvmlDeviceGetUUID(*device, uuid, sizeof uuid);
    if (strcmp(uuid, wanted) == 0) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

// The number of a GPU's device file differs from its index, as it does on many real machines.
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) { ANSWER(minor, (indexOf(device) + 3) % GPUS); }
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) { ANSWER(index, indexOf(device)); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char *name, unsigned size) { return text(name, size, "Tesla V100-SXM2-32GB"); }
nvmlReturn_t nvmlDeviceGetBrand(nvmlDevice_t, nvmlBrandType_t *brand) { ANSWER(brand, NVML_BRAND_TESLA); }
nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t, nvmlDeviceArchitecture_t *architecture) { ANSWER(architecture, NVML_DEVICE_ARCH_VOLTA); }
nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t *pci) { return address(indexOf(device), pci); }
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t *memory) { ANSWER(memory, (nvmlMemory_t){.total = 32ULL << 30, .free = 32ULL << 30}); }
nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t, unsigned *is) { ANSWER(is, 0); }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t, unsigned *, unsigned *) { return NVML_ERROR_NOT_SUPPORTED; }
nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t, unsigned, nvmlGpuInstanceProfileInfo_t *) { return NVML_ERROR_NOT_SUPPORTED; }

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t, int *major, int *minor) {
  *major = 7;
  ANSWER(minor, 0);
}

// Their wiring.

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *level) {
  // Pairs share a PCIe switch, and each four a CPU.
  int apart = indexOf(a) ^ indexOf(b);
  ANSWER(level, apart < 2 ? NVML_TOPOLOGY_SINGLE : apart < 4 ? NVML_TOPOLOGY_HOSTBRIDGE : NVML_TOPOLOGY_SYSTEM);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t, unsigned link, nvmlEnableState_t *state) {
  if (link >= LINKS) return NVML_ERROR_INVALID_ARGUMENT;
  ANSWER(state, NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkVersion(nvmlDevice_t, unsigned, unsigned *version) { ANSWER(version, NVML_NVLINK_VERSION_2_0); }
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t, unsigned, nvmlIntNvLinkDeviceType_t *type) { ANSWER(type, NVML_NVLINK_DEVICE_TYPE_GPU); }

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
  return link < LINKS ? address(device.handle->peers[link], pci) : NVML_ERROR_INVALID_ARGUMENT;
}

// Their health and their work: nothing ever fails, and nothing runs.

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t, nvmlMemoryErrorType_t, nvmlEccCounterType_t, unsigned long long *count) { ANSWER(count, 0); }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t *rates) { ANSWER(rates, (nvmlUtilization_t){0}); }
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t, unsigned *count, nvmlProcessInfo_t *) { ANSWER(count, 0); }
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses(nvmlDevice_t, unsigned *count, nvmlProcessInfo_t *) { ANSWER(count, 0); }
nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t, unsigned long long *types) { ANSWER(types, nvmlEventTypeXidCriticalError); }
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t, unsigned long long, nvmlEventSet_t) { return NVML_SUCCESS; }
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) { ANSWER(set, (nvmlEventSet_t){0}); }
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t) { return NVML_SUCCESS; }

nvmlReturn_t nvmlEventSetWait(nvmlEventSet_t, nvmlEventData_t *, unsigned milliseconds) {
  usleep(1000 * milliseconds);
  return NVML_ERROR_TIMEOUT;
}
