// The exceptions and warnings that the runtime adds to those of support/Error.h.
#pragma once

#include "support/Error.h"

namespace despina::runtime {

/// A back end found a mistake in the kernel while compiling it.
class RejectedKernel : public KernelError {
public:
  explicit RejectedKernel(const KernelError &cause) : KernelError(cause) {}
};

/// A fault in Despina, with the file that reproduces it. The path is empty if none was written.
class ReportedBug : public std::runtime_error {
public:
  ReportedBug(const std::string &message, std::string reproducer)
      : std::runtime_error(message), reproducer(std::move(reproducer)) {}

  std::string reproducer;
};

/// No assembler is installed, or none accepts the PTX.
class AssemblerError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The CUDA driver is missing, or one of its calls failed.
class DriverError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A setting, or a kernel's target, makes no sense here.
class UsageError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Queues a warning, unless this process has had one on the same `topic`. Any thread may call it.
void warnOnce(const std::string &topic, std::string message);

/// Empties the queue of warnings.
std::vector<std::string> takeWarnings();

} // namespace despina::runtime
