#include "cpu/Target.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <map>
#include <stdexcept>

using namespace llvm;

namespace despina::cpu {

namespace {

using Targets = std::map<std::string, Target, std::less<>>;

Triple hostTriple() { return Triple(sys::getProcessTriple()); }

/// Empty for a feature that LLVM does not look for, since every such processor has it.
std::optional<bool> hostHas(StringRef feature) {
  static const StringMap<bool> features = sys::getHostCPUFeatures();
  const auto found = features.find(feature);
  return found == features.end() ? std::nullopt : std::optional(found->second);
}

Target x86TargetWith(const std::string &level, const std::string &features) {
  Target target{"baseline", hostTriple().str(), level, features};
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

Target genericTarget() {
  Target target{"baseline", hostTriple().str(), "generic"};
  if (hostTriple().isAArch64()) {
    target.features = "+neon";
    target.vectorRegisters = 32;
    target.hasMultiplyAdd = target.convertsHalves = true;
  }
  return target;
}

Targets findHostTargets() {
  std::vector<Target> narrowestFirst = {genericTarget()};
  if (hostTriple().getArch() == Triple::x86_64)
    narrowestFirst = {x86Target("x86-64"), x86Target("x86-64-v3", {"avxvnni"}),
                      x86Target("x86-64-v4", {"avx512bf16", "avx512vnni", "avx512vbmi"})};
  Targets targets;
  for (const Target &target : narrowestFirst)
    if (target.runsHere())
      targets[""] = targets[target.name] = target;
  return targets;
}

Targets findPortableTargets() {
  if (hostTriple().getArch() != Triple::x86_64)
    return {{"generic", genericTarget()}};
  Targets targets;
  for (const char *level : {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"})
    targets[level] = x86Target(level);
  return targets;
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
  static const Targets targets = findPortableTargets();
  const auto found = targets.find(level);
  if (found == targets.end())
    throw std::invalid_argument("the CPU must be one of " + join(make_first_range(targets), ", ") +
                                ", got '" + std::string(level) + "'");
  return found->second;
}

Target describedTarget(const std::string &processor, const std::string &features) {
  const Target &level = portableTarget(processor);
  return hostTriple().getArch() == Triple::x86_64 ? x86TargetWith(processor, features) : level;
}

} // namespace despina::cpu
