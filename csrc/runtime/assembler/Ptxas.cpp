#include "runtime/assembler/Ptxas.h"

#include "runtime/Files.h"

#include <array>
#include <fcntl.h>
#include <linux/memfd.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/VersionTuple.h>
#include <map>
#include <mutex>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

namespace despina::runtime {

namespace {

// Its files are in memory, so it needs no writable disk.
constexpr int inputDescriptor = 3;
constexpr int outputDescriptor = 4;

std::string pathOf(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

/// Its descriptor is above those that the child gets, so that passing one cannot replace another.
File memoryFile() {
  // glibc has a function for this call only from 2.27 on.
  const File file(static_cast<int>(syscall(SYS_memfd_create, "despina", MFD_CLOEXEC)));
  return File(file ? fcntl(file.get(), F_DUPFD_CLOEXEC, outputDescriptor + 1) : -1);
}

/// Returns an `errno`, or zero.
int spawn(pid_t &child, std::vector<std::string> words, const File &input, const File &output,
          const File &log) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, log.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, log.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, input.get(), inputDescriptor);
  posix_spawn_file_actions_adddup2(&files, output.get(), outputDescriptor);
  // In a group of its own, so that Ctrl-C at a prompt does not look like a failure to assemble.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char *> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string &word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Another thread may be changing the environment, and the result must not depend on it.
  std::array<char *, 1> noEnvironment{};

  const int error = posix_spawn(&child, arguments.front(), &files, &attributes, arguments.data(),
                                noEnvironment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

Ptxas::Output run(std::vector<std::string> words, const std::string &ptx) {
  const File input = memoryFile(), output = memoryFile(), log = memoryFile();
  const bool isReady =
      input && output && log && input.write(ptx) && lseek(input.get(), 0, SEEK_SET) == 0;
  pid_t child = 0;
  if (const int error = isReady ? spawn(child, std::move(words), input, output, log) : errno)
    return {"", "it cannot be run: " + std::generic_category().message(error) + "\n"};
  // A program that ignores SIGCHLD gets no status, and then the output alone tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR)
    continue;

  Ptxas::Output result{status == 0 ? output.read().value_or("") : "", log.read().value_or(""),
                       WIFSIGNALED(status)};
  if (result.hasCrashed)
    result.log += "it crashed with signal " + std::to_string(WTERMSIG(status)) + "\n";
  return result;
}

/// The banner holds such as "release 13.0, V13.0.88".
CudaRelease releaseIn(llvm::StringRef banner) {
  llvm::VersionTuple version;
  if (version.tryParse(banner.split(", V").second.split('\n').first.trim()))
    return {};
  return {version.getMajor(), version.getMinor().value_or(0), version.getSubminor().value_or(0)};
}

} // namespace

unsigned CudaRelease::newestPtx() const {
  // CUDA 12.6 brought no new version.
  return 10 * (generation - 4) + update - (generation == 12 && update >= 6);
}

std::string CudaRelease::name() const {
  return std::to_string(generation) + "." + std::to_string(update) +
         (build ? "." + std::to_string(build) : "");
}

CudaRelease Ptxas::release() const {
  static std::mutex mutex;
  static auto &known = *new std::map<std::string, CudaRelease>;
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(identity); found != known.end())
      return found->second;
  }
  const CudaRelease release = releaseIn(run({path, "--version"}, "").log);
  const std::scoped_lock lock(mutex);
  return known[identity] = release;
}

Ptxas::Output Ptxas::assemble(const std::string &ptx, const std::string &arch) const {
  std::vector<std::string> words{path, "-arch=" + arch,         "-v", pathOf(inputDescriptor),
                                 "-o", pathOf(outputDescriptor)};
  // Triton passes this to avoid a fault of 13.x. In 13.0 and before it changes nothing.
  if (release() >= CudaRelease{13, 1})
    words.emplace_back("--regAllocOptLevel=2");
  return run(std::move(words), ptx);
}

} // namespace despina::runtime
