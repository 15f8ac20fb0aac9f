#include "runtime/compile/Pipeline.h"

#include "gpu/FastPaths.h"
#include "gpu/target/PtxHeader.h"
#include "runtime/Errors.h"
#include "runtime/cache/Digest.h"
#include "runtime/cache/DiskCache.h"
#include "support/Contain.h"

#include <algorithm>
#include <fcntl.h>
#include <sstream>

namespace despina::runtime {

namespace {

std::string describe(const Target &target, const gpu::Options &options) {
  // The bindings fail to compile if an option is left out of the cache's key.
  const auto &[arch, warps, stages, registers, fuse, flush, general, verify, listings, disabled] =
      options;
  std::ostringstream text;
  text << "target=" << target.name();
  if (const cpu::Target *processor = target.processor)
    text << " processor=" << processor->processor << " features=" << processor->features;
  else
    text << " chip=" << target.chip << " arch=" << arch << " warps=" << warps
         << " stages=" << stages << " max-registers=" << registers << " flush=" << flush;
  text << " fuse=" << fuse << " general=" << general << " verify=" << verify
       << " listings=" << listings << " disable=";
  for (const std::string &name : disabled)
    text << name << ",";
  return text.str();
}

std::string fileStem(const Compilation &compilation) {
  return compilation.name.substr(0, 100) + "-" + compilation.key().substr(0, 12);
}

/// Returns the file's path, or nothing if it cannot be written.
std::string writeFile(const std::string &directory, const std::string &name,
                      std::string_view contents) {
  if (directory.empty() || !makeDirectories(directory))
    return "";
  const std::string path = directory + "/" + name;
  const File file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  return file && file.write(contents) ? path : "";
}

void dump(const Compilation &compilation, const std::string &extension, std::string_view contents) {
  const std::string &directory = compilation.settings->dumpDirectory;
  if (directory.empty() || contents.empty())
    return;
  if (writeFile(directory, fileStem(compilation) + "." + extension, contents).empty())
    warnOnce("dump " + directory, "Despina cannot write to DESPINA_DUMP_DIR, " + directory);
}

std::string withOptions(const Compilation &compilation) {
  return "// " + describe(compilation.target, compilation.options) + "\n" + compilation.tileText;
}

void dumpListings(const Compilation &compilation, const auto &kernel) {
  for (const auto &[stage, listing] : kernel.listings)
    dump(compilation, stage, listing);
  std::ostringstream remarks;
  for (const auto &remark : kernel.remarks)
    remarks << remark.position.file << ":" << remark.position.line << ":" << remark.position.column
            << ": " << remark.fastPath << ": " << remark.message << "\n";
  dump(compilation, "remarks", remarks.str());
}

void dumpKernel(const Compilation &compilation, const gpu::Kernel &kernel) {
  dumpListings(compilation, kernel);
  dump(compilation, "ptx", kernel.ptx);
}

void dumpAssembly(const Compilation &compilation, const Assembly &assembly) {
  dump(compilation, "log", assembly.log);
  dump(compilation, "cubin", assembly.cubin);
}

void dumpBinary(const Compilation &compilation, const Binary &binary) {
  dumpKernel(compilation, binary.kernel);
  dumpAssembly(compilation, binary.assembly);
}

void dumpBinary(const Compilation &compilation, const HostBinary &binary) {
  dumpListings(compilation, binary);
  dump(compilation, "o", binary.object);
}

template <typename T>
std::optional<T> loadCached(const Compilation &compilation, const std::string &key) {
  const std::optional<std::string> bytes = DiskCache(*compilation.settings).load(key);
  std::optional<T> binary = bytes ? deserialize<T>(*bytes) : std::nullopt;
  if (binary)
    dumpBinary(compilation, *binary);
  return binary;
}

/// Runs a back end on the kernel, and sorts what it throws into the user's faults and ours.
auto generate(const Compilation &compilation, auto backEnd)
    -> decltype(backEnd(std::declval<tile::Module &>())) {
  try {
    return contained([&] {
      tile::Module module;
      module.parse(compilation.tileText);
      return backEnd(module);
    });
  } catch (const KernelError &error) {
    throw RejectedKernel(error);
  } catch (const OutOfResources &) {
    throw;
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::invalid_argument &badOption) {
    throw UsageError(badOption.what());
  } catch (const std::exception &fault) {
    reportBug(compilation, fault);
  }
}

/// One DESPINA_DISABLE serves the tensors of every device, so a name may be the `other` back end's.
void checkFastPaths(const gpu::Options &options, std::span<const std::string_view> own,
                    std::span<const std::string_view> other) {
  std::vector<std::string_view> known(own.begin(), own.end());
  std::ranges::copy_if(other, std::back_inserter(known),
                       [&](std::string_view name) { return !std::ranges::count(own, name); });
  for (const std::string &name : options.disabled) {
    if (std::ranges::count(known, name))
      continue;
    std::string message = "DESPINA_DISABLE names '" + name + "', but the fast paths are ";
    for (const std::string_view path : known)
      message.append(path == known.front() ? "" : ", ").append(path);
    throw UsageError(message);
  }
}

gpu::Kernel generatePtx(const Compilation &compilation) {
  const gpu::Options &options = compilation.options;
  checkFastPaths(options, gpu::fastPaths(), cpu::fastpath::All);
  return generate(compilation, [&](tile::Module &module) { return gpu::compile(module, options); });
}

/// An identifier of C, so that exported code can be declared.
std::string hostEntryName(const Compilation &compilation) {
  std::string name = "despina_" + compilation.name;
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || !std::isalnum(c); }, '_');
  return compilation.options.general ? name + "_general" : name;
}

HostBinary buildForHost(const Compilation &compilation) {
  const gpu::Options &given = compilation.options;
  checkFastPaths(given, cpu::fastpath::All, gpu::fastPaths());
  const cpu::Options options{.target = *compilation.target.processor,
                             .entry = hostEntryName(compilation),
                             .fuseMultiplyAdd = given.fuseMultiplyAdd,
                             .general = given.general,
                             .verifyEach = given.verifyEach,
                             .keepListings = given.keepListings,
                             .disabled = given.disabled};
  HostBinary binary =
      generate(compilation, [&](tile::Module &module) { return cpu::compile(module, options); });
  dumpBinary(compilation, binary);
  return binary;
}

Assembly assemble(const Compilation &compilation, gpu::Kernel &kernel) {
  try {
    Assembly assembly = compilation.toolchain.assemble(kernel.ptx, compilation.target.chip);
    kernel.target = gpu::PtxHeader::of(kernel.ptx).target;
    dump(compilation, "ptx", kernel.ptx);
    return assembly;
  } catch (const AssemblerError &error) {
    throw AssemblerError("cannot assemble kernel '" + compilation.name + "': " + error.what());
  }
}

Binary build(const Compilation &compilation) {
  // The assemblers are asked for their versions while the first kernel is being compiled.
  static std::atomic<bool> hasAsked = false;
  const bool isForCard = compilation.target.backend == Backend::Cuda;
  std::vector<std::future<CudaRelease>> answers;
  if (isForCard && !hasAsked.exchange(true))
    for (const Ptxas &program : compilation.toolchain.programs)
      answers.push_back(std::async(&Ptxas::release, &program));

  Binary binary{generatePtx(compilation)};
  dumpKernel(compilation, binary.kernel);
  for (const auto &answer : answers)
    answer.wait();
  if (isForCard)
    binary.assembly = assemble(compilation, binary.kernel);
  dumpAssembly(compilation, binary.assembly);
  return binary;
}

/// The general variant serves every launch, so it can stand in for one that `ptxas` refuses.
std::optional<Binary> generalize(const Compilation &compilation, const std::string &complaint) {
  if (compilation.options.general)
    return std::nullopt;
  Compilation unguarded = compilation;
  unguarded.options.general = true;
  Binary binary = build(unguarded);
  if (binary.assembly.cubin.empty())
    return std::nullopt;
  binary.assembly.isFallback = true;
  warnOnce("general " + compilation.key(),
           "kernel '" + compilation.name +
               "' runs its slower, general variant, because the "
               "assembler refused the usual one. Please report this:\n" +
               complaint);
  return binary;
}

Binary buildOrGeneralize(const Compilation &compilation) {
  Binary binary;
  try {
    binary = build(compilation);
  } catch (const AssemblerError &error) {
    if (std::optional<Binary> general = generalize(compilation, error.what()))
      return std::move(*general);
    throw;
  }
  const Assembly &assembly = binary.assembly;
  if (assembly.assembler != "driver")
    return binary;
  // If `ptxas` refuses both variants, it may only be too old for their inline PTX.
  if (assembly.isFallback)
    if (std::optional<Binary> general = generalize(compilation, assembly.log))
      return std::move(*general);
  if (compilation.settings->assembler != AssemblerKind::Driver)
    warnOnce("driver " + assembly.log,
             "the driver must assemble as it loads, which is slower, because " + assembly.log);
  return binary;
}

bool isWorthKeeping(const Binary &binary) { return !binary.assembly.isFallback; }
bool isWorthKeeping(const HostBinary &) { return true; }

template <typename T>
using Builder = T (*)(const Compilation &);

template <typename T>
T compileOnce(const Compilation &compilation, const std::string &key, Builder<T> builder) {
  const DiskCache cache(*compilation.settings);
  const DiskCache::Claim claim(cache, key);
  if (std::optional<T> madeElsewhere = loadCached<T>(compilation, key))
    return std::move(*madeElsewhere);

  T binary = builder(compilation);
  if (isWorthKeeping(binary))
    cache.store(key, serialize(binary));
  return binary;
}

template <typename T>
std::shared_future<T> start(const Compilation &compilation, Builder<T> builder) {
  dump(compilation, "input", withOptions(compilation));
  const std::string key = compilation.key();
  if (std::optional<T> cached = loadCached<T>(compilation, key)) {
    std::promise<T> ready;
    ready.set_value(std::move(*cached));
    return ready.get_future();
  }
  return runInBackground([=] { return compileOnce(compilation, key, builder); });
}

} // namespace

std::string Compilation::key() const {
  return digest({"binary", buildId(), describe(target, options), toolchain.identity, tileText,
                 target.processor ? name : ""});
}

PendingBinary startCompiling(const Compilation &compilation) {
  return start(compilation, buildOrGeneralize);
}

PendingHostBinary startCompilingForHost(const Compilation &compilation) {
  return start(compilation, buildForHost);
}

void reportBug(const Compilation &compilation, const std::exception &fault) {
  const std::string &cacheDirectory = compilation.settings->cacheDirectory;
  const std::string path =
      writeFile(cacheDirectory.empty() ? "" : cacheDirectory + "/despina-reproducers",
                fileStem(compilation) + ".mlir", withOptions(compilation));
  throw ReportedBug(
      "Despina failed on kernel '" + compilation.name + "' for " + compilation.target.name() +
          ": " + fault.what() +
          "\nThis is a fault in Despina, not in the kernel. Please report it" +
          (path.empty() ? "." : ", with the file " + path + ", which despina-opt replays"),
      path);
}

} // namespace despina::runtime
