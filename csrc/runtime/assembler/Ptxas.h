// Ptxas: one copy of NVIDIA's assembler. It runs as a process, so its crashes are its own.
#pragma once

#include <compare>
#include <string>

namespace despina::runtime {

/// A release of CUDA, such as 13.0.88. All zero if it is not known.
struct CudaRelease {
  unsigned generation = 0, update = 0, build = 0;

  auto operator<=>(const CudaRelease &) const = default;
  explicit operator bool() const { return generation != 0; }

  /// The newest version of PTX, times ten, that it takes.
  unsigned newestPtx() const;
  std::string name() const;
};

struct Ptxas {
  std::string path;
  /// Changes when the file is replaced.
  std::string identity;

  /// Asks the program, once in each process.
  CudaRelease release() const;

  struct Output {
    /// Empty if it failed.
    std::string cubin;
    std::string log;
    bool hasCrashed = false;
  };
  /// `arch` is such as "sm_90a".
  Output assemble(const std::string &ptx, const std::string &arch) const;
};

} // namespace despina::runtime
