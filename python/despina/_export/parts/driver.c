// Driver: the CUDA driver, opened at the first launch so that no toolkit is needed to build.

#include <dlfcn.h>

#ifndef DESPINA_LIBCUDA
#define DESPINA_LIBCUDA "libcuda.so.1"
#endif

enum {
  MAX_CARDS = 64,
  // The driver's numbers for attributes of a device, and of a function.
  CARD_PROCESSORS = 16,
  CARD_MAJOR = 75,
  CARD_MINOR = 76,
  CARD_SHARED_BYTES = 97,
  FUNCTION_SHARED_BYTES = 8,
  // Of a pointer.
  POINTER_IS_MANAGED = 8,
  POINTER_IS_ALLOCATED = 10,
  // Of a launch.
  LAUNCH_MAY_START_EARLY = 6,
  // And for a result.
  OUT_OF_MEMORY = 2
};

/// CUlaunchAttribute and CUlaunchConfig.
typedef struct {
  int id;
  __attribute__((aligned(8))) int value[16];
} launch_attribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  const launch_attribute *attributes;
  unsigned attribute_count;
} launch_config;

#define DRIVER_FUNCTIONS(X)                                                                        \
  X(cuInit, unsigned)                                                                              \
  X(cuDriverGetVersion, int *)                                                                     \
  X(cuGetErrorName, int, const char **)                                                            \
  X(cuDeviceGet, int *, int)                                                                       \
  X(cuDeviceGetAttribute, int *, int, int)                                                         \
  X(cuDevicePrimaryCtxRetain, void **, int)                                                        \
  X(cuCtxGetCurrent, void **)                                                                      \
  X(cuCtxGetDevice, int *)                                                                         \
  X(cuCtxGetId, void *, unsigned long long *)                                                      \
  X(cuStreamGetCtx, void *, void **)                                                               \
  X(cuCtxSetCurrent, void *)                                                                       \
  X(cuPointerGetAttributes, unsigned, int *, void **, unsigned long long)                          \
  X(cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **)                           \
  X(cuModuleGetFunction, void **, void *, const char *)                                            \
  X(cuFuncSetAttribute, void *, int, int)                                                          \
  X(cuStreamIsCapturing, void *, int *)                                                            \
  X(cuLaunchKernelEx, const launch_config *, void *, void **, void **)                             \
  X(cuLaunchCooperativeKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, void *, void **)                                                                     \
  X(cuTensorMapEncodeTiled, void *, unsigned, uint32_t, void *, const uint64_t *,                  \
    const uint64_t *, const uint32_t *, const uint32_t *, unsigned, unsigned, unsigned, unsigned)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(DECLARE)
} driver;

typedef struct {
  /// Set last, once the rest is known.
  void *context;
  int handle, chip, processors, shared_bytes, driver_version;
} card;

/// Held while the driver, a card or a binary is being opened.
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static bool succeeds(int result, const char *action) {
  const char *name = NULL;
  if (result == 0)
    return true;
  if (driver.cuGetErrorName(result, &name) != 0)
    name = "an unknown error";
  say("cannot %s for '" EXPORT_NAME "': %s (%d)", action, name, result);
  return false;
}

static bool find_function(void *library, const char *name, void *pointer) {
  void *address = dlsym(library, name);
  memcpy(pointer, &address, sizeof address);
  if (!address)
    say("the CUDA driver is too old: it has no %s", name);
  return address != NULL;
}

static bool open_driver(void) {
  static bool is_open;
  if (is_open)
    return true;
  void *library = dlopen(DESPINA_LIBCUDA, RTLD_LAZY);
  if (!library) {
    say("cannot load the CUDA driver: %s", dlerror());
    return false;
  }
#define FIND(name, ...) find_function(library, #name, &driver.name) &&
  is_open = DRIVER_FUNCTIONS(FIND) succeeds(driver.cuInit(0), "start the CUDA driver");
  return is_open;
}

static bool query(int *value, int attribute, int handle) {
  return succeeds(driver.cuDeviceGetAttribute(value, attribute, handle), "query the GPU");
}

static void open_card(card *found, int number) {
  int handle = 0, major = 0, minor = 0;
  void *context = NULL;
  if (open_driver() && succeeds(driver.cuDeviceGet(&handle, number), "find the GPU") &&
      query(&major, CARD_MAJOR, handle) && query(&minor, CARD_MINOR, handle) &&
      query(&found->processors, CARD_PROCESSORS, handle) &&
      query(&found->shared_bytes, CARD_SHARED_BYTES, handle) &&
      succeeds(driver.cuDriverGetVersion(&found->driver_version), "query the GPU") &&
      succeeds(driver.cuDevicePrimaryCtxRetain(&context, handle), "open a context")) {
    found->handle = handle;
    found->chip = 10 * major + minor;
    __atomic_store_n(&found->context, context, __ATOMIC_RELEASE);
  }
}

/// Null after an error.
static const card *find_card(int number) {
  static card cards[MAX_CARDS];
  card *found = &cards[number];
  if (__atomic_load_n(&found->context, __ATOMIC_ACQUIRE))
    return found;
  pthread_mutex_lock(&opening);
  if (!found->context)
    open_card(found, number);
  const bool is_open = found->context != NULL;
  pthread_mutex_unlock(&opening);
  return is_open ? found : NULL;
}
