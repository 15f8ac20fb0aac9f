// Pipeline: from tile IR to a binary, through the disk cache.
//
// An entry's key is the digest of the IR's text, locations included, with the options, the target,
// this build and the assemblers. That is all that compilation reads: it starts from that very text.
#pragma once

#include "runtime/compile/Binary.h"
#include "runtime/compile/Workers.h"

namespace despina::runtime {

struct Compilation {
  std::string name;
  /// The kernel's tile IR, with locations.
  std::string tileText;
  /// Known without parsing that, which a kernel from the cache never needs.
  bool holdsInlinePtx = false;
  Target target;
  gpu::Options options;
  std::shared_ptr<const Settings> settings;
  /// Only a CUDA target has one.
  Toolchain toolchain;

  std::string key() const;
};

using PendingBinary = std::shared_future<Binary>;

/// Finds the binary in the cache, or starts a worker on it. The result throws RejectedKernel,
/// OutOfResources, AssemblerError or ReportedBug.
PendingBinary startCompiling(const Compilation &compilation);

/// The same for a native target, which reads only those options that are not a card's.
using PendingHostBinary = std::shared_future<HostBinary>;
PendingHostBinary startCompilingForHost(const Compilation &compilation);

/// Writes a file that reproduces a fault in Despina, and throws ReportedBug.
[[noreturn]] void reportBug(const Compilation &compilation, const std::exception &fault);

} // namespace despina::runtime
