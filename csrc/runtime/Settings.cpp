#include "runtime/Settings.h"

#include "runtime/Errors.h"
#include "runtime/Files.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <unistd.h>

namespace despina::runtime {

namespace {

/// One setting's text, with the name that it was found under.
struct Variable {
  std::string name;
  std::string text;

  [[noreturn]] void reject(const std::string &expected) const {
    throw UsageError(name + " must be " + expected + ", got '" + text + "'");
  }

  bool flag(bool unset) const {
    std::string lower = text;
    std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
    if (lower == "1" || lower == "true" || lower == "on" || lower == "yes")
      return true;
    if (lower == "0" || lower == "false" || lower == "off" || lower == "no")
      return false;
    if (!text.empty())
      reject("0 or 1");
    return unset;
  }

  template <typename T>
  T choice(std::initializer_list<std::pair<const char *, T>> choices, T unset) const {
    std::string names;
    for (const auto &[spelling, value] : choices) {
      if (text == spelling)
        return value;
      names += (names.empty() ? "one of " : ", ") + std::string(spelling);
    }
    if (!text.empty())
      reject(names);
    return unset;
  }

  uint64_t number() const {
    uint64_t value = 0;
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (error != std::errc() || *rest))
      reject("a whole number");
    return value;
  }

  uint64_t bytes(uint64_t unset) const {
    if (text.empty())
      return unset;
    uint64_t count = 0;
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    static const std::map<std::string, unsigned> shifts{{"", 0}, {"K", 10}, {"M", 20}, {"G", 30}};
    const auto shift = shifts.find(rest);
    if (error != std::errc() || shift == shifts.end() || count > UINT64_MAX >> shift->second)
      reject("a size such as 500M or 2G");
    return count << shift->second;
  }
};

class Reader {
public:
  Variable own(const std::string &name) { return read("DESPINA_" + name); }

  /// A setting that Triton also has.
  Variable shared(const std::string &name) {
    Variable variable = own(name);
    return variable.text.empty() ? read("TRITON_" + name) : variable;
  }

  /// A number for everything that has been read so far.
  uint32_t identify() const {
    static std::map<std::string, uint32_t> ids;
    return ids.try_emplace(transcript, ids.size()).first->second;
  }

private:
  Variable read(const std::string &name) {
    Variable variable{name, environmentVariable(name)};
    transcript += variable.text + '\0';
    return variable;
  }

  std::string transcript;
};

/// DESPINA_ARCH narrows either the card or the CPU.
void readArch(const Variable &variable, Settings &settings) {
  settings.arch = variable.choice<unsigned>({{"sm_80", 80},
                                             {"sm_86", 86},
                                             {"sm_89", 89},
                                             {"sm_90", 90},
                                             {"sm_90a", 90},
                                             {"avx512", 0},
                                             {"avx2", 0},
                                             {"dotprod", 0},
                                             {"baseline", 0}},
                                            0);
  if (!settings.arch)
    settings.hostArch = variable.text;
}

void readCompilationSettings(Reader &reader, Settings &settings) {
  readArch(reader.own("ARCH"), settings);
  const Target native = nativeTarget(settings);
  const Variable backend = reader.own("BACKEND");
  const auto simulated = [](unsigned arch) { return Target{Backend::Simulator, arch, arch}; };
  settings.hostTarget = backend.choice<Target>({{"native", native},
                                                {"reference", {}},
                                                {"sim:sm_80", simulated(80)},
                                                {"sim:sm_86", simulated(86)},
                                                {"sim:sm_89", simulated(89)},
                                                {"sim:sm_90", simulated(90)},
                                                {"sim:sm_100", simulated(100)},
                                                {"sim:sm_103", simulated(103)},
                                                {"sim:sm_120", simulated(120)}},
                                               native);
  settings.hostTargetIsChosen = !backend.text.empty();
  for (std::string &name : split(reader.own("DISABLE").text, ", "))
    settings.disabled.insert(std::move(name));
  settings.verify = reader.own("VERIFY").flag(false);
  settings.debug = reader.shared("DEBUG").flag(false);
  settings.fuseMultiplyAdd = reader.shared("DEFAULT_FP_FUSION").flag(true);
  // Python applies it. It is read here so that changing it compiles the kernels again.
  reader.shared("FORCE_DISABLE_FP_FUSION").flag(false);
  settings.dotPrecision =
      reader.shared("F32_DEFAULT")
          .choice<const char *>({{"ieee", "ieee"}, {"tf32", "tf32"}, {"tf32x3", "tf32x3"}}, "");
  reader.own("TRITON_VERSION"); // Python has the table of versions, and reads it too.
  settings.dumpDirectory = reader.own("DUMP_DIR").text;
  settings.assembler = reader.own("ASSEMBLER")
                           .choice<AssemblerKind>(
                               {{"ptxas", AssemblerKind::Ptxas}, {"driver", AssemblerKind::Driver}},
                               AssemblerKind::Any);
  settings.ptxasPath = reader.shared("PTXAS_PATH").text;
  const std::string driver = reader.own("LIBCUDA").text;
  settings.driverLibrary = driver.empty() ? "libcuda.so.1" : driver;
  settings.simulatorSeed = reader.own("SIM_SEED").number();
  settings.selfTest = reader.own("SELF_TEST").flag(true);
  settings.checkRaces = reader.own("CHECK_RACES").flag(true);
  settings.compilationId = reader.identify();
}

std::string defaultCacheDirectory() {
  if (const std::string caches = environmentVariable("XDG_CACHE_HOME"); !caches.empty())
    return caches + "/despina";
  const std::string home = environmentVariable("HOME");
  return home.empty() ? "" : home + "/.cache/despina";
}

Settings readSettings() {
  Settings settings;
  Reader reader;
  readCompilationSettings(reader, settings);
  settings.cacheDirectory = reader.shared("CACHE_DIR").text;
  if (settings.cacheDirectory.empty())
    settings.cacheDirectory = defaultCacheDirectory();
  settings.cacheBytes = reader.own("CACHE_SIZE").bytes(uint64_t{2} << 30);
  settings.cacheAutotuning = reader.shared("CACHE_AUTOTUNING").flag(true);
  settings.printAutotuning = reader.shared("PRINT_AUTOTUNING").flag(false);
  return settings;
}

/// Whether `environ` holds just the entries in `seen`, whose last is null. glibc's `setenv` never
/// edits or frees an entry, so an entry at the same address has the same text.
bool isEnvironment(const std::vector<char *> &seen) {
  if (!environ)
    return seen.size() == 1;
  char *const *const entries = environ;
  // Every launch pays for this loop. It cannot be memcmp, which may read past a difference.
#pragma unroll 8
  for (size_t index = 0; index < seen.size(); ++index)
    if (entries[index] != seen[index]) [[unlikely]]
      return false;
  return !seen.empty();
}

} // namespace

const std::shared_ptr<const Settings> &currentSettings() {
  static std::shared_ptr<const Settings> settings;
  static std::vector<char *> seen;
  if (!isEnvironment(seen)) [[unlikely]] {
    settings = std::make_shared<const Settings>(readSettings());
    seen.clear();
    for (char **entry = environ; entry && *entry; ++entry)
      seen.push_back(*entry);
    seen.push_back(nullptr);
  }
  return settings;
}

} // namespace despina::runtime
