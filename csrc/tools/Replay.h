// Replay: compiles a reproducer again, with the back end and the options on its first line.
//
//   // target=sim:sm_90 chip=90 arch=90 warps=4 stages=3 ... disable=tma,
#pragma once

#include "gpu/Compile.h"

#include <optional>

namespace despina::tools {

/// A comment line for each.
std::string describe(const std::vector<Remark> &remarks);

class Reproducer {
public:
  /// Nothing unless `text` opens with such a line.
  static std::optional<Reproducer> read(const std::string &text);

  gpu::Options gpuOptions() const;
  /// Gives the PTX, the assembly or, for the reference evaluator, the IR. Throws what the back end
  /// does. Nothing is run, since a reproducer holds no data. For a GPU, a `stage` asks for its
  /// listing instead, after the remarks.
  std::string replay(const std::string &stage = "") const;

private:
  unsigned number(const std::string &name, unsigned usual) const;
  std::string compileForGpu(tile::Module &module, const std::string &stage) const;
  std::string compileForHost(tile::Module &module, const std::string &stage) const;

  std::string text;
  std::map<std::string, std::string> fields;
};

} // namespace despina::tools
