// Assembles in this process, with NVIDIA's nvJitLink library.

#include "runtime/Errors.h"
#include "runtime/assembler/Assembler.h"

#include <array>
#include <dlfcn.h>

namespace despina::runtime {

namespace {

using Handle = struct OpaqueLinker *;
constexpr int ptxInput = 2;

class Library {
public:
  /// The library is never closed, so opening it again only finds it.
  explicit Library(const std::string &path) : library(dlopen(path.c_str(), RTLD_LAZY)) {
    if (!library)
      throw AssemblerError(std::string("cannot load nvJitLink: ") + dlerror());
  }

  template <typename... Arguments>
  bool call(const std::string &name, Arguments... arguments) const {
    void *function = dlsym(library, ("nvJitLink" + name).c_str());
    if (!function)
      function = dlsym(library, ("__nvJitLink" + name + "_12_0").c_str());
    if (!function)
      throw AssemblerError("nvJitLink has no function nvJitLink" + name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  /// One of the linker's outputs, or nothing.
  std::string fetch(Handle linker, const std::string &output) const {
    size_t size = 0;
    if (!linker || !call("Get" + output + "Size", linker, &size) || size == 0)
      return "";
    std::string bytes(size, '\0');
    return call("Get" + output, linker, bytes.data()) ? bytes : "";
  }

  std::string fetchLog(Handle linker, const std::string &output) const {
    const std::string text = fetch(linker, output);
    return text.substr(0, text.find('\0'));
  }

private:
  void *library;
};

} // namespace

Assembly assembleWithNvJitLink(const std::string &library, const std::string &ptx,
                               const std::string &arch) {
  const Library api(library);
  const std::string archOption = "-arch=" + arch;
  // Its cache is the driver's, and looking there would initialise CUDA.
  const std::array options{archOption.c_str(), "-no-cache", "-Xptxas=-v"};
  Handle linker = nullptr;
  const bool linked = api.call("Create", &linker, uint32_t{options.size()}, options.data()) &&
                      api.call("AddData", linker, ptxInput, ptx.c_str(), ptx.size(), "kernel") &&
                      api.call("Complete", linker);
  Assembly assembly{linked ? api.fetch(linker, "LinkedCubin") : "",
                    api.fetchLog(linker, "ErrorLog") + api.fetchLog(linker, "InfoLog"),
                    "nvjitlink"};
  if (linker)
    api.call("Destroy", &linker);
  if (assembly.cubin.empty())
    throw AssemblerError("nvJitLink failed for " + arch + ":\n" + assembly.log);
  return assembly;
}

} // namespace despina::runtime
