#include "runtime/cuda/Driver.h"

#include "runtime/Errors.h"

#include <dlfcn.h>

namespace despina::runtime::cuda {

template <typename FunctionPointer>
static void resolve(FunctionPointer &function, void *library, const char *symbol) {
  function = reinterpret_cast<FunctionPointer>(dlsym(library, symbol));
  if (!function)
    throw DriverError(std::string("the CUDA driver is too old: it has no ") + symbol +
                      ". Install NVIDIA's driver 525 or later");
}

Driver Driver::open(const std::string &library) {
  void *handle = dlopen(library.c_str(), RTLD_LAZY);
  if (!handle)
    throw DriverError(std::string("cannot load the CUDA driver (") + dlerror() +
                      "). Install NVIDIA's driver 525 or later, or pass CPU tensors");
  Driver driver{};
#define DESPINA_RESOLVE(name, symbol, parameters) resolve(driver.name, handle, #symbol);
  DESPINA_CUDA_FUNCTIONS(DESPINA_RESOLVE)
#undef DESPINA_RESOLVE
#define DESPINA_RESOLVE(name, symbol, parameters)                                                  \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(handle, #symbol));
  DESPINA_CUDA_EDGE_FUNCTIONS(DESPINA_RESOLVE)
#undef DESPINA_RESOLVE
  driver.check(driver.init(0), "initialise the CUDA driver", library);
  return driver;
}

bool Driver::isPinned(uint64_t address) const {
  Enum wanted = pointerMemoryType, type = 0;
  void *answer = &type;
  return getPointerAttributes(1, &wanted, &answer, address) == success && type == hostMemory;
}

bool Driver::isPlain(uint64_t address) const {
  const auto is = [&](Enum wanted) {
    uint64_t truth = 0;
    void *answer = &truth;
    return getPointerAttributes(1, &wanted, &answer, address) == success && truth != 0;
  };
  return is(pointerIsAllocated) || is(pointerIsManaged);
}

std::string Driver::explain(Result result) const {
  const char *name = nullptr;
  const char *meaning = nullptr;
  if (getErrorName(result, &name) != success || getErrorString(result, &meaning) != success)
    return "CUDA error " + std::to_string(result);
  const char *advice = result == notInitialized
                           ? ". CUDA does not work in a process forked after it was first used: "
                             "start workers with 'spawn' or 'forkserver'"
                           : "";
  return std::string(name) + ": " + meaning + advice;
}

void Driver::check(Result result, const char *action, const std::string &subject) const {
  if (result != success) [[unlikely]]
    throw DriverError(std::string("cannot ") + action + " '" + subject + "': " + explain(result));
}

} // namespace despina::runtime::cuda
