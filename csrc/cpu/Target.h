// Target: the processor that host code is compiled for.
//
// The back end plans from the sizes and abilities here, and never from an architecture's name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace despina::cpu {

struct Target {
  /// Its widest family of vector instructions: "avx512", "avx2", "dotprod" or "baseline".
  std::string name;
  /// `processor` is a level, such as "x86-64-v3". With `features` it determines all the rest.
  std::string triple;
  std::string processor;
  std::string features;

  unsigned vectorBytes = 16;
  unsigned vectorRegisters = 16;
  /// Whether a load or store under a mask costs about as much as a plain one, for every width.
  bool hasCheapMasks = false;
  bool hasMultiplyAdd = false;
  /// Whether instructions convert between `f16` and `f32`.
  bool convertsHalves = false;
  /// Whether one instruction adds two `bf16` products, or four byte products, to each 32-bit lane.
  bool hasBf16Dot = false;
  bool hasInt8Dot = false;
  /// The most bytes that one atomic compare-and-swap takes.
  unsigned swapBytes = 8;

  /// For choosing an intrinsic only.
  bool isArm() const { return triple.starts_with("aarch64"); }
  /// Whether LLVM's `feature`, such as "avx512f", may be used. For choosing an intrinsic only.
  bool has(std::string_view feature) const;
  /// Whether this process can run its code.
  bool runsHere() const;
};

/// The processor that this process runs on. `limit` narrows it to a `Target::name`, or to
/// "baseline" (what every processor of its architecture has). Throws std::invalid_argument if it
/// lacks that.
const Target &hostTarget(std::string_view limit = "");

/// A level of this architecture, such as "x86-64-v3", with nothing that is special to this
/// processor, which need not even have it. Throws std::invalid_argument if there is no such level.
const Target &portableTarget(std::string_view level);

/// The target with this `processor` and these `features`, as a reproducer names it. It may be of
/// another architecture.
Target describedTarget(const std::string &processor, const std::string &features);

} // namespace despina::cpu
