#include "runtime/host/OpenMp.h"

#include <atomic>
#include <dlfcn.h>
#include <fstream>
#include <pthread.h>
#include <sstream>

namespace despina::runtime {

namespace {

/// GNU's entry point, which LLVM's and Intel's runtimes have too.
using Parallel = void (*)(void (*work)(void *), void *argument, unsigned threads, unsigned flags);
using PauseAll = int (*)(int kind);
constexpr int SoftPause = 1;

/// Whether this process was forked and has not run `exec` since: PF_FORKNOEXEC, in the ninth field
/// of proc_pid_stat(5). The fork may have come before Despina was imported.
bool startedByFork() {
  constexpr unsigned forkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field)
    fields >> skipped;
  unsigned flags = 0;
  return !(fields >> flags) || flags & forkedWithoutExec;
}

/// The definition that PyTorch's own calls are bound to.
void *findInTorch(void *torch, const char *name) {
  void *preloaded = dlsym(RTLD_DEFAULT, name);
  return preloaded ? preloaded : dlsym(torch, name);
}

struct Runtime {
  std::atomic<Parallel> parallel = nullptr;
  PauseAll pauseAll = nullptr;
} runtime;

/// GNU's runtime hangs in a child whose parent had a team. Disbanding the forking thread's team
/// first means that a launch here never costs a child its PyTorch operators.
void disbandTeam() {
  if (runtime.parallel && runtime.pauseAll)
    runtime.pauseAll(SoftPause);
}

} // namespace

void adoptTorchThreads() {
  void *torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!torch || startedByFork())
    return;
  runtime.pauseAll = reinterpret_cast<PauseAll>(findInTorch(torch, "omp_pause_resource_all"));
  pthread_atfork(disbandTeam, nullptr, [] { runtime.parallel = nullptr; });
  runtime.parallel = reinterpret_cast<Parallel>(findInTorch(torch, "GOMP_parallel"));
}

bool runOnOpenMp(unsigned size, void (*work)(void *), void *argument) {
  const Parallel parallel = runtime.parallel;
  if (parallel)
    parallel(work, argument, size, 0);
  return parallel != nullptr;
}

} // namespace despina::runtime
