#include "sim/Simulator.h"

namespace despina::sim {

static Fault unavailable() { return Fault(Check::InvalidPtx, "this build cannot execute PTX"); }

std::string_view nameOf(Check check) {
  static constexpr std::string_view names[] = {"invalid-ptx",         "invalid-launch",
                                               "invalid-tensor-map",  "out-of-resources",
                                               "out-of-bounds",       "misaligned",
                                               "shared-race",         "uninitialized",
                                               "wgmma-hazard",        "proxy-fence",
                                               "illegal-instruction", "deadlock",
                                               "assertion",           "trap"};
  return names[size_t(check)];
}

Program::Program(std::string_view) {}
void Program::run(const Launch &) const { throw unavailable(); }
EncodedTensorMap encodeTensorMap(const TensorMapArguments &) { throw unavailable(); }
std::vector<uint64_t> runInlinePtx(std::string_view, std::string_view, std::span<const uint64_t>,
                                   size_t) {
  throw unavailable();
}

} // namespace despina::sim
