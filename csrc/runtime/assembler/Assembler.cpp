#include "runtime/assembler/Assembler.h"

#include "runtime/Errors.h"
#include "runtime/Files.h"

#include <array>
#include <dlfcn.h>
#include <sys/stat.h>

namespace despina::runtime {

namespace {

/// Keeps the first file that exists, of those it is offered.
struct Search {
  std::string path;
  std::string identity;

  void offer(const std::vector<std::string> &folders, std::initializer_list<const char *> names) {
    for (const std::string &folder : folders)
      for (const char *name : names)
        offer(folder + "/" + name);
  }

  void offer(const std::string &candidate) {
    struct stat status;
    if (!path.empty() || stat(candidate.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      return;
    path = candidate;
    identity = path + " " + std::to_string(status.st_size) + " " + std::to_string(status.st_mtime);
  }
};

std::vector<std::string> toolkitRoots() {
  return split(environmentVariable("CUDA_HOME") + ":" + environmentVariable("CUDA_PATH") + ":" +
                   environmentVariable("CONDA_PREFIX") + ":/usr/local/cuda",
               ":");
}

Search findNvJitLink(const std::vector<std::string> &packageRoots) {
  Search search;
  search.offer(packageRoots,
               {"nvidia/cu13/lib/libnvJitLink.so.13", "nvidia/nvjitlink/lib/libnvJitLink.so.12"});
  search.offer(split(environmentVariable("LD_LIBRARY_PATH"), ":"),
               {"libnvJitLink.so.13", "libnvJitLink.so.12"});
  search.offer(toolkitRoots(), {"lib64/libnvJitLink.so.13", "lib64/libnvJitLink.so.12",
                                "lib/libnvJitLink.so.13", "lib/libnvJitLink.so.12"});
  return search;
}

Search findPtxas(const std::vector<std::string> &packageRoots, const Settings &settings) {
  Search search;
  if (!settings.ptxasPath.empty()) {
    search.offer(settings.ptxasPath);
    if (search.path.empty())
      throw UsageError("DESPINA_PTXAS_PATH must name a file, got '" + settings.ptxasPath + "'");
  }
  search.offer(packageRoots,
               {"torch/bin/ptxas", "nvidia/cu13/bin/ptxas", "nvidia/cuda_nvcc/bin/ptxas"});
  search.offer(split(environmentVariable("PATH"), ":"), {"ptxas"});
  search.offer(toolkitRoots(), {"bin/ptxas"});
  return search;
}

} // namespace

Toolchain Toolchain::find(const std::vector<std::string> &packageRoots, const Settings &settings) {
  const auto allows = [&](AssemblerKind kind) {
    return settings.assembler == AssemblerKind::Any || settings.assembler == kind;
  };
  const Search library = allows(AssemblerKind::NvJitLink) ? findNvJitLink(packageRoots) : Search();
  const Search program =
      allows(AssemblerKind::Ptxas) ? findPtxas(packageRoots, settings) : Search();
  return {library.path, program.path, allows(AssemblerKind::Driver) ? settings.driverLibrary : "",
          library.identity + "\n" + program.identity};
}

Assembly Toolchain::assemble(const std::string &ptx, const std::string &arch) const {
  using enum AssemblerKind;
  const bool usesWarpgroups =
      ptx.find("setmaxnreg.") != std::string::npos || ptx.find("wgmma.") != std::string::npos;
  // nvJitLink also allocates registers with no regard for occupancy: 142 where ptxas takes 112. The
  // process that it saves matters only to a short kernel, which needs few registers anyway.
  constexpr size_t shortKernelBytes = 16 << 10;
  const bool isLong = ptx.size() > shortKernelBytes;
  std::string firstFailure;
  for (const AssemblerKind kind : usesWarpgroups ? std::array{Ptxas, Driver, NvJitLink}
                                  : isLong       ? std::array{Ptxas, NvJitLink, Driver}
                                                 : std::array{NvJitLink, Ptxas, Driver}) {
    try {
      Assembly assembly;
      if (kind == NvJitLink && !nvJitLink.empty())
        assembly = assembleWithNvJitLink(nvJitLink, ptx, arch);
      else if (kind == Ptxas && !ptxas.empty())
        assembly = assembleWithPtxas(ptxas, ptx, arch);
      else if (kind == Driver && !driver.empty() && dlopen(driver.c_str(), RTLD_LAZY))
        assembly.assembler = "driver";
      else
        continue;
      assembly.isFallback = !firstFailure.empty();
      assembly.log.insert(0, firstFailure);
      return assembly;
    } catch (const AssemblerError &error) {
      if (firstFailure.empty())
        firstFailure = error.what() + std::string("\n");
    }
  }
  throw AssemblerError(firstFailure.empty()
                           ? "no PTX assembler was found. Install a CUDA build of PyTorch, or run "
                             "'pip install nvidia-cuda-nvcc', or put ptxas on the PATH"
                           : firstFailure);
}

} // namespace despina::runtime
