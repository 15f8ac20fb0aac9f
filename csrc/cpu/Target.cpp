#include "cpu/Target.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <map>
#include <set>

using namespace llvm;

namespace despina::cpu {

namespace {

using Features = std::set<std::string>;

Features hostFeatures() {
  Features features;
  for (const auto &entry : sys::getHostCPUFeatures())
    if (entry.getValue())
      features.insert(entry.getKey().str());
  return features;
}

Features featuresOfX86(StringRef processor) {
  SmallVector<StringRef> names;
  X86::getFeaturesForCPU(processor, names);
  return {names.begin(), names.end()};
}

Target describe(std::string name, const Triple &triple, std::string processor,
                const Features &features) {
  Target target{std::move(name), triple.str(), std::move(processor)};
  for (const std::string &feature : features)
    target.features += (target.features.empty() ? "+" : ",+") + feature;
  return target;
}

using Targets = std::map<std::string, Target, std::less<>>;

/// The levels of the x86-64 psABI that this host has, each with the few further features that the
/// back end asks for. Naming no model lets machines share cached and exported code.
Targets x86Targets(const Triple &triple) {
  const Features host = hostFeatures();
  auto hasAll = [&](std::initializer_list<const char *> names) {
    return all_of(names, [&](const char *name) { return host.contains(name); });
  };
  Targets targets;
  auto add = [&](const char *name, const char *level, std::initializer_list<const char *> extras) {
    Features features = featuresOfX86(level);
    for (const char *extra : extras)
      if (host.contains(extra))
        features.insert(extra);
    Target target = describe(name, triple, level, features);
    target.hasCheapMasks = target.has("avx512bw");
    target.vectorBytes = target.has("avx512f") ? 64 : target.has("avx2") ? 32 : 16;
    target.vectorRegisters = target.has("avx512f") ? 32 : 16;
    target.hasMultiplyAdd = target.has("fma");
    target.convertsHalves = target.has("f16c");
    target.hasBf16Dot = target.has("avx512bf16");
    target.hasInt8Dot = target.has("avx512vnni") || target.has("avxvnni");
    targets[""] = targets[name] = target;
  };
  add("baseline", "x86-64", {});
  if (!hasAll({"avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}))
    return targets;
  add("avx2", "x86-64-v3", {"avxvnni"});
  if (hasAll({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}))
    add("avx512", "x86-64-v4", {"avx512bf16", "avx512vnni", "avx512vbmi"});
  return targets;
}

Targets findTargets() {
  const Triple triple(sys::getProcessTriple());
  if (triple.getArch() == Triple::x86_64)
    return x86Targets(triple);
  Target target = describe("baseline", triple, "generic", {});
  if (triple.isAArch64()) {
    target.features = "+neon";
    target.vectorRegisters = 32;
    target.hasMultiplyAdd = target.convertsHalves = true;
  }
  return {{"", target}, {"baseline", target}};
}

} // namespace

bool Target::has(std::string_view feature) const {
  return any_of(split(features, ','),
                [&](StringRef entry) { return entry.drop_front() == StringRef(feature); });
}

const Target &hostTarget(std::string_view limit) {
  static const Targets targets = findTargets();
  const auto found = targets.find(limit);
  if (found == targets.end())
    throw std::invalid_argument("DESPINA_ARCH is " + std::string(limit) +
                                ", which this processor lacks");
  return found->second;
}

} // namespace despina::cpu
