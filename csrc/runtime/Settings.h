// Settings: the DESPINA_* environment variables. docs/settings.md describes each.
#pragma once

#include "runtime/Target.h"

#include <memory>
#include <set>

namespace despina::runtime {

enum class AssemblerKind : uint8_t { Any, Ptxas, Driver };

struct Settings {
  /// Where CPU tensors run, and whether DESPINA_BACKEND chose it.
  Target hostTarget;
  bool hostTargetIsChosen = false;
  /// 0 compiles for the card itself.
  unsigned arch = 0;
  /// The widest vector instructions that native code may use. Empty allows all.
  std::string hostArch;
  std::set<std::string, std::less<>> disabled;
  bool verify = false;
  bool debug = false;
  bool fuseMultiplyAdd = true;
  std::string dotPrecision;
  std::string dumpDirectory;
  AssemblerKind assembler = AssemblerKind::Any;
  std::string ptxasPath;
  std::string driverLibrary;
  uint64_t simulatorSeed = 0;
  bool selfTest = true;
  bool checkRaces = true;
  /// Equal, within a process, exactly when all the settings above are.
  uint32_t compilationId = 0;

  /// Empty when there is no home directory to put it in.
  std::string cacheDirectory;
  uint64_t cacheBytes = 0;
  bool cacheAutotuning = true;
  bool printAutotuning = false;
};

/// The settings as the environment has them now. Every launch asks, so an unchanged environment is
/// noticed without reading its text. Callers must exclude each other and `setenv`, as Python's
/// interpreter lock does. Throws UsageError for a bad value.
const std::shared_ptr<const Settings> &currentSettings();

} // namespace despina::runtime
