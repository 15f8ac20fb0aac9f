// Finds the assemblers and the driver that are installed.

#include "runtime/Errors.h"
#include "runtime/Files.h"
#include "runtime/assembler/Assembler.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

namespace despina::runtime {

namespace {

/// Collects the programs that exist, of those it is offered, each only once.
struct Search {
  std::vector<Ptxas> programs;
  std::set<std::pair<dev_t, ino_t>> files;

  void offer(const std::vector<std::string> &folders, std::initializer_list<const char *> names) {
    for (const std::string &folder : folders)
      for (const char *name : names)
        offer(folder + "/" + name);
  }

  void offer(const std::string &path) {
    struct stat status;
    if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        access(path.c_str(), X_OK) == 0 && files.emplace(status.st_dev, status.st_ino).second)
      programs.push_back({path, path + " " + std::to_string(status.st_size) + " " +
                                    std::to_string(status.st_mtime)});
  }
};

std::vector<std::string> toolkitRoots() {
  const std::string home = environmentVariable("CUDA_HOME");
  return split((home.empty() ? "/usr/local/cuda" : home) + ":" + environmentVariable("CUDA_PATH") +
                   ":" + environmentVariable("CONDA_PREFIX"),
               ":");
}

/// Inductor points Triton's variable at PyTorch's own copy, which is no choice of the user's.
bool isUsersChoice(const std::string &path) {
  return !path.empty() && (!path.ends_with("/torch/bin/ptxas") ||
                           !environmentVariable("DESPINA_PTXAS_PATH").empty());
}

/// This one call needs no `cuInit`.
CudaRelease releaseOf(void *driver) {
  const auto ask = reinterpret_cast<int (*)(int *)>(dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  if (!ask || ask(&version) != 0)
    return {};
  return {unsigned(version) / 1000, unsigned(version) % 1000 / 10};
}

} // namespace

Toolchain Toolchain::find(const std::vector<std::string> &packageRoots, const Settings &settings) {
  Search search;
  Toolchain toolchain;
  const bool wantsPtxas = settings.assembler != AssemblerKind::Driver;
  toolchain.isFirstNamed = wantsPtxas && isUsersChoice(settings.ptxasPath);
  if (toolchain.isFirstNamed) {
    search.offer(settings.ptxasPath);
    if (search.programs.empty())
      throw UsageError("DESPINA_PTXAS_PATH must name a program, got '" + settings.ptxasPath + "'");
  }
  if (wantsPtxas && !(toolchain.isFirstNamed && settings.assembler == AssemblerKind::Ptxas)) {
    search.offer(packageRoots, {"torch/bin/ptxas", "nvidia/cu13/bin/ptxas",
                                "nvidia/cuda_nvcc/bin/ptxas", "triton/backends/nvidia/bin/ptxas",
                                "triton/backends/nvidia/bin/ptxas-blackwell"});
    search.offer(toolkitRoots(), {"bin/ptxas"});
    search.offer(split(environmentVariable("PATH"), ":"), {"ptxas"});
  }
  toolchain.programs = std::move(search.programs);

  if (void *driver = dlopen(settings.driverLibrary.c_str(), RTLD_LAZY)) {
    toolchain.driverRelease = releaseOf(driver);
    toolchain.mayUseDriver = settings.assembler != AssemblerKind::Ptxas;
  }
  toolchain.identity = toolchain.driverRelease.name() + (toolchain.isFirstNamed ? " named" : "");
  for (const Ptxas &program : toolchain.programs)
    toolchain.identity += "\n" + program.identity;
  return toolchain;
}

} // namespace despina::runtime
