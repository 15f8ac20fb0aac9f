#include "cpu/Target.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <map>
#include <stdexcept>
#include <sys/auxv.h>

using namespace llvm;

namespace despina::cpu {

namespace {

using Targets = std::map<std::string, Target, std::less<>>;

bool isArmHost() { return Triple(sys::getProcessTriple()).isAArch64(); }

/// The host's own triple, if it is of that architecture.
std::string tripleOf(Triple::ArchType architecture) {
  Triple triple(sys::getProcessTriple());
  if (triple.getArch() != architecture)
    triple.setArch(architecture);
  return triple.str();
}

/// On Arm, LLVM reads /proc/cpuinfo, which an emulator does not fill in, and skips most of it.
/// The bits are Linux's HWCAP_ATOMICS, HWCAP_ASIMDDP and HWCAP2_BF16.
StringMap<bool> findHostFeatures() {
  if (!isArmHost())
    return sys::getHostCPUFeatures();
  return {{"lse", getauxval(AT_HWCAP) >> 8 & 1},
          {"dotprod", getauxval(AT_HWCAP) >> 20 & 1},
          {"bf16", getauxval(AT_HWCAP2) >> 14 & 1}};
}

/// Empty for a feature that is not looked for, since every such processor has it.
std::optional<bool> hostHas(StringRef feature) {
  static const StringMap<bool> features = findHostFeatures();
  const auto found = features.find(feature);
  return found == features.end() ? std::nullopt : std::optional(found->second);
}

Target x86TargetWith(const std::string &level, const std::string &features) {
  Target target{"baseline", tripleOf(Triple::x86_64), level, features};
  if (target.has("avx2")) {
    target.name = "avx2";
    target.vectorBytes = 32;
  }
  if (target.has("avx512f")) {
    target.name = "avx512";
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
  }
  target.hasCheapMasks = target.has("avx512bw");
  target.hasMultiplyAdd = target.has("fma");
  target.convertsHalves = target.has("f16c");
  target.hasBf16Dot = target.has("avx512bf16");
  target.hasInt8Dot = target.has("avx512vnni") || target.has("avxvnni");
  target.swapBytes = target.has("cx16") ? 16 : 8;
  return target;
}

/// A level of the x86-64 psABI, with those of `extras` that the host has. Naming no model lets
/// machines share cached and exported code.
Target x86Target(const char *level, ArrayRef<StringRef> extras = {}) {
  SmallVector<StringRef> features;
  X86::getFeaturesForCPU(level, features);
  copy_if(extras, std::back_inserter(features),
          [](StringRef extra) { return hostHas(extra).value_or(false); });
  StringMap<bool> implied;
  for (const StringRef feature : features) {
    implied[feature] = true;
    X86::updateImpliedFeatures(feature, true, implied);
  }
  features = to_vector(implied.keys());
  sort(features);
  return x86TargetWith(level, "+" + join(features, ",+"));
}

Target armTargetWith(const std::string &level, const std::string &features) {
  Target target{"baseline", tripleOf(Triple::aarch64), level, features};
  if (target.has("dotprod"))
    target.name = "dotprod";
  target.vectorRegisters = 32;
  target.hasMultiplyAdd = target.convertsHalves = true;
  target.hasBf16Dot = target.has("bf16");
  target.hasInt8Dot = target.has("dotprod");
  target.swapBytes = 16;
  return target;
}

/// Versions of the architecture, with the few of their features that kernels gain from. Processors
/// of an earlier version often have those too.
std::vector<Target> armLevels() {
  return {armTargetWith("armv8-a", "+neon"), armTargetWith("armv8.4-a", "+dotprod,+lse,+neon"),
          armTargetWith("armv8.6-a", "+bf16,+dotprod,+lse,+neon")};
}

std::vector<Target> x86Levels() {
  return {x86Target("x86-64"), x86Target("x86-64-v2"), x86Target("x86-64-v3"),
          x86Target("x86-64-v4")};
}

Targets findHostTargets() {
  const std::vector<Target> narrowestFirst =
      isArmHost() ? armLevels()
                  : std::vector{x86Target("x86-64"), x86Target("x86-64-v3", {"avxvnni"}),
                                x86Target("x86-64-v4", {"avx512bf16", "avx512vnni", "avx512vbmi"})};
  Targets targets;
  for (const Target &target : narrowestFirst)
    if (target.runsHere())
      targets[""] = targets[target.name] = target;
  return targets;
}

Targets byLevel(const std::vector<Target> &levels) {
  Targets targets;
  for (const Target &target : levels)
    targets[target.processor] = target;
  return targets;
}

const Target &findLevel(const Targets &targets, std::string_view level) {
  const auto found = targets.find(level);
  if (found == targets.end())
    throw std::invalid_argument("the CPU must be one of " + join(make_first_range(targets), ", ") +
                                ", got '" + std::string(level) + "'");
  return found->second;
}

} // namespace

bool Target::has(std::string_view feature) const {
  return any_of(split(features, ','),
                [&](StringRef entry) { return entry.substr(1) == StringRef(feature); });
}

bool Target::runsHere() const {
  return all_of(split(features, ','),
                [](StringRef entry) { return hostHas(entry.substr(1)).value_or(true); });
}

const Target &hostTarget(std::string_view limit) {
  static const Targets targets = findHostTargets();
  const auto found = targets.find(limit);
  if (found == targets.end())
    throw std::invalid_argument("this CPU lacks " + std::string(limit));
  return found->second;
}

const Target &portableTarget(std::string_view level) {
  static const Targets targets = byLevel(isArmHost() ? armLevels() : x86Levels());
  return findLevel(targets, level);
}

Target describedTarget(const std::string &processor, const std::string &features) {
  const bool isArm = processor.starts_with("arm");
  findLevel(byLevel(isArm ? armLevels() : x86Levels()), processor);
  return isArm ? armTargetWith(processor, features) : x86TargetWith(processor, features);
}

} // namespace despina::cpu
