// Assembles in a `ptxas` process. Its files are in memory, so it needs no writable disk.

#include "runtime/Errors.h"
#include "runtime/Files.h"
#include "runtime/assembler/Assembler.h"

#include <array>
#include <fcntl.h>
#include <linux/memfd.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

namespace despina::runtime {

namespace {

constexpr int inputDescriptor = 3;
constexpr int outputDescriptor = 4;

[[noreturn]] void failToRun(const std::string &program, int error) {
  throw AssemblerError("cannot run " + program + ": " + std::generic_category().message(error));
}

/// Its descriptor is above those that the child gets, so that passing one cannot replace another.
File memoryFile() {
  // glibc has a function for this call only from 2.27 on.
  const File file(static_cast<int>(syscall(SYS_memfd_create, "despina", MFD_CLOEXEC)));
  return File(file ? fcntl(file.get(), F_DUPFD_CLOEXEC, outputDescriptor + 1) : -1);
}

pid_t spawn(const std::string &program, const std::string &arch, const File &input,
            const File &output, const File &log) {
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

  const auto pathOf = [](int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); };
  std::vector<std::string> words{program, "-arch=" + arch,         "-v", pathOf(inputDescriptor),
                                 "-o",    pathOf(outputDescriptor)};
  std::vector<char *> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string &word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Another thread may be changing the environment, and the result must not depend on it.
  std::array<char *, 1> noEnvironment{};

  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &files, &attributes, arguments.data(),
                                noEnvironment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error)
    failToRun(program, error);
  return child;
}

} // namespace

Assembly assembleWithPtxas(const std::string &program, const std::string &ptx,
                           const std::string &arch) {
  const File input = memoryFile(), output = memoryFile(), log = memoryFile();
  if (!input || !output || !log || !input.write(ptx) || lseek(input.get(), 0, SEEK_SET) != 0)
    failToRun(program, errno);

  const pid_t child = spawn(program, arch, input, output, log);
  // A program that ignores SIGCHLD gets no status, and then the output alone tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR)
    continue;

  Assembly assembly{output.read().value_or(""), log.read().value_or(""), "ptxas"};
  if (status != 0 || assembly.cubin.empty())
    throw AssemblerError(program + " failed for " + arch + ":\n" + assembly.log);
  return assembly;
}

} // namespace despina::runtime
