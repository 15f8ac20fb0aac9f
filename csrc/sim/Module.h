// Module: PTX decoded for execution. Names are gone; each instruction is a closure over slots.
#pragma once

#include "sim/Violation.h"
#include "sim/ptx/Type.h"

#include <map>

namespace despina::sim {

inline constexpr unsigned warpSize = 32;
using LaneMask = uint32_t;
inline constexpr LaneMask allLanes = ~LaneMask{0};

/// One value per lane. Every register is this wide; an instruction's type says which bits count.
using Lanes = std::array<uint64_t, warpSize>;

/// An index into a warp's register file, which holds literals and special registers as well.
using Slot = uint32_t;
inline constexpr Slot noSlot = ~Slot{0};

/// How an instruction reads a slot: as `bits` bits, extended to 64.
struct Source {
  Slot slot = noSlot;
  uint8_t bits = 64;
  bool isSigned = false;
  bool negated = false;

  explicit operator bool() const { return slot != noSlot; }

  uint64_t extract(uint64_t raw) const {
    const uint64_t sign = uint64_t{isSigned} << (bits - 1);
    return (((raw ^ negated) & lowBits(bits)) ^ sign) - sign;
  }
};

/// A memory operand.
struct Address {
  Source base;
  uint64_t offset = 0;
  Space space = Space::Generic;
};

class Warp;
using Action = std::function<void(Warp &warp, LaneMask active)>;

struct Instruction {
  /// How the instruction stands to registers that a wgmma may own.
  enum class Role : uint8_t { Ordinary, Copy, Wgmma };

  Action action;
  Source guard;
  Role role = Role::Ordinary;
  std::vector<Slot> reads;
  std::vector<Slot> writes;

  std::string_view text;
  unsigned line = 0;
  int location = -1; ///< in Module::locations
};

enum class Special : uint8_t {
  None,
  ThreadId,
  BlockSize,
  BlockId,
  GridSize,
  ClusterId,
  ClusterCount,
  BlockInCluster,
  ClusterShape,
  BlockRank,
  BlocksPerCluster,
  IsExplicitCluster,
  LaneId,
  WarpId,
  LanesEqual,
  LanesBelow,
  LanesUpTo,
  LanesAbove,
  LanesFrom,
  ProcessorId,
  ProcessorCount,
  DynamicSharedBytes,
  GlobalVariables, ///< their address, to which `value` adds
  SharedVariables, ///< likewise
};

/// What a slot holds when a program starts.
struct Preset {
  Slot slot;
  Special special;
  uint64_t value; ///< a literal, or a special register's axis
};

struct Kernel {
  struct Parameter {
    uint64_t offset;
    uint64_t bytes;
  };

  uint32_t start = 0;
  std::vector<Parameter> parameters;
  uint64_t parameterBytes = 0;
  /// From `.reqntid`, `.maxntid` and `.maxnreg`; zero where absent.
  uint64_t requiredThreads = 0;
  uint64_t maxThreads = 0;
  uint64_t registersPerThread = 0;
  /// From `.reqnctapercluster`.
  bool hasClusters = false;
  std::array<uint32_t, 3> clusterShape{1, 1, 1};

  uint32_t blocksPerCluster() const { return clusterShape[0] * clusterShape[1] * clusterShape[2]; }
};

/// A card keeps the first kilobyte of shared memory for itself.
inline constexpr uint32_t sharedStart = 1024;

struct Module {
  struct Location {
    uint64_t file, line, column;
    int inlinedAt = -1;
    std::string_view fileName; ///< the end of the path, where `file` is not known
  };

  /// From a comment line of the form `// role NAME warps FIRST LAST`.
  struct Role {
    std::string_view name;
    unsigned firstWarp = 0, lastWarp = 0;
  };

  /// Throws Fault.
  explicit Module(std::string_view ptx);
  Module(const Module &) = delete;

  /// The Python line of `instruction`, then the calls that led to it.
  std::vector<SourcePosition> stackOf(const Instruction &instruction) const;
  /// The Python line and the PTX, for a message.
  std::string describe(const Instruction &instruction) const;

  std::string text;
  unsigned arch = 0;
  bool archSpecific = false; ///< as in sm_90a, which runs on no later chip
  bool servesFamily = false; ///< as in sm_100f, which runs on the later chips of its family too
  std::map<std::string, Kernel, std::less<>> kernels;

  std::vector<Instruction> code;
  Slot slots = 0;
  std::vector<Preset> presets;
  bool usesWgmma = false;

  std::vector<std::byte> globalVariables; ///< initial contents, constants included
  uint64_t dynamicSharedStart = sharedStart;
  uint64_t localBytes = 0; ///< per thread; no function recurses, so each has a fixed frame

  std::map<uint64_t, std::string> files;
  std::vector<Location> locations;
  std::vector<Role> roles;
};

} // namespace despina::sim
