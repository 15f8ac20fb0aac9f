// The PTX simulator: runs GPU code on host memory, and reports what a card would get away with.
//
// It is written from the PTX ISA and shares no layout or descriptor code with the compiler, so
// that one misunderstanding cannot pass on both sides.
#pragma once

#include "support/Error.h"

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace despina::races {
class Detector;
} // namespace despina::races

namespace despina::sim {

/// The kinds of fault that the simulator finds.
enum class Check : uint8_t {
  InvalidPtx, ///< malformed, or an instruction that the simulator does not know
  InvalidLaunch,
  InvalidTensorMap,
  OutOfResources,
  OutOfBounds,
  Misaligned,
  SharedRace,
  Uninitialized,
  WgmmaHazard,
  ProxyFence,
  IllegalInstruction, ///< a use that the ISA leaves undefined
  Deadlock,
  Assertion,
  Trap,
  TensorMemory,
  Tcgen05Hazard,
};

/// The name that reports and documentation use, such as "shared-race".
std::string_view nameOf(Check check);

/// The message names the check, the program, the thread and the PTX instruction. The stack holds
/// the Python line, where the PTX has one.
class Fault : public KernelError {
public:
  Fault(Check check, const std::string &message, std::vector<SourcePosition> stack = {})
      : KernelError(message, std::move(stack)), check(check) {}

  Check check;
  std::array<uint32_t, 3> program{};
  int thread = -1; ///< negative when no thread was running
};

/// Host memory that a kernel may touch: the whole storage of one tensor.
struct Allocation {
  std::string name;
  uint64_t address = 0;
  uint64_t bytes = 0;
};

struct Launch {
  std::string entry;
  /// In blocks. The kernel's `.reqnctapercluster` groups them into clusters.
  std::array<uint32_t, 3> grid{1, 1, 1};
  uint32_t threads = 32;
  uint32_t dynamicSharedBytes = 0;
  /// One pointer per kernel parameter, to its value, as for cuLaunchKernel. Further ones are
  /// unused.
  std::span<const void *const> parameters;
  std::vector<Allocation> allocations;
  /// For a kernel that follows pointers to unknown places: allows all that the process has mapped.
  bool anyMappedMemory = false;
  unsigned arch = 90; ///< 80, 86, 89, 90, 100, 103 or 120
  uint64_t seed = 0;  ///< decides how warps interleave
  /// Called every few milliseconds on the calling thread. It may throw to stop the run.
  std::function<void()> poll;
  /// Receives what the kernel prints. Without it, text goes to standard output.
  std::function<void(std::string_view)> print;
  /// If given, it is told of every access to global memory, with each cluster as one program.
  races::Detector *races = nullptr;
  /// Whether the store at a position adds to what it loaded from the same addresses.
  std::function<bool(const SourcePosition &)> accumulatesAt;
  /// The ISA asks for `tcgen05.fence` around synchronisation, and for a pair of blocks to meet
  /// before they free tensor memory, but working code omits both.
  bool excusesTensorFences = false;
};

struct Module;

/// Parsed PTX. It never changes, so threads may share it; copies are cheap.
class Program {
public:
  /// Throws Fault.
  explicit Program(std::string_view ptx);

  /// Runs the whole grid, or throws Fault at the first failed check.
  void run(const Launch &launch) const;

private:
  std::shared_ptr<const Module> module;
};

/// The arguments of cuTensorMapEncodeTiled, without interleaving or element strides. Axes run
/// innermost first.
struct TensorMapArguments {
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0; ///< 0, 32, 64 or 128
  uint64_t base = 0;
  std::vector<uint64_t> extents;
  std::vector<uint64_t> byteStrides; ///< omits the innermost axis
  std::vector<uint32_t> box;
  /// A CUtensorMapDataType. Without it, elements are unsigned integers of `elementBytes`.
  std::optional<uint32_t> dataType;
  bool fillsNan = false; ///< outside the tensor, in place of zero
};

using EncodedTensorMap = std::array<std::byte, 128>;

/// Throws Fault for arguments that the driver would refuse.
EncodedTensorMap encodeTensorMap(const TensorMapArguments &arguments);

/// Runs a snippet of LLVM-style inline PTX (operands `$0`, `$1`, ...; constraints such as
/// "=r,=f,r,l") `count` times. `inputs` holds one row of raw register bits per run, and the
/// result one row of outputs. Global accesses may touch any mapped memory. Throws Fault.
std::vector<uint64_t> runInlinePtx(std::string_view snippet, std::string_view constraints,
                                   std::span<const uint64_t> inputs, size_t count);

} // namespace despina::sim
