#include "runtime/compile/Pipeline.h"

#include "runtime/Errors.h"
#include "runtime/cache/Digest.h"
#include "runtime/cache/DiskCache.h"

#include <fcntl.h>
#include <sstream>

namespace despina::runtime {

namespace {

std::string describe(const Target &target, const gpu::Options &options) {
  // The bindings fail to compile if an option is left out of the cache's key.
  const auto &[arch, warps, stages, registers, fuse, flush, general, verify, listings, disabled] =
      options;
  std::ostringstream text;
  text << "target=" << target.name() << " chip=" << target.chip << " arch=" << arch
       << " warps=" << warps << " stages=" << stages << " max-registers=" << registers
       << " fuse=" << fuse << " flush=" << flush << " general=" << general << " verify=" << verify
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

void dumpKernel(const Compilation &compilation, const gpu::Kernel &kernel) {
  for (const auto &[stage, listing] : kernel.listings)
    dump(compilation, stage, listing);
  dump(compilation, "ptx", kernel.ptx);
  std::ostringstream remarks;
  for (const gpu::Remark &remark : kernel.remarks)
    remarks << remark.position.file << ":" << remark.position.line << ":" << remark.position.column
            << ": " << remark.fastPath << ": " << remark.message << "\n";
  dump(compilation, "remarks", remarks.str());
}

void dumpAssembly(const Compilation &compilation, const Assembly &assembly) {
  dump(compilation, "log", assembly.log);
  dump(compilation, "cubin", assembly.cubin);
}

std::optional<Binary> loadCached(const Compilation &compilation, const std::string &key) {
  const std::optional<std::string> bytes = DiskCache(*compilation.settings).load(key);
  std::optional<Binary> binary = bytes ? deserialize(*bytes) : std::nullopt;
  if (binary) {
    dumpKernel(compilation, binary->kernel);
    dumpAssembly(compilation, binary->assembly);
  }
  return binary;
}

gpu::Kernel generatePtx(const Compilation &compilation) {
  try {
    tile::Module module;
    module.parse(compilation.tileText);
    return gpu::compile(module, compilation.options);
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

Assembly assemble(const Compilation &compilation, const gpu::Kernel &kernel) {
  const std::string chip = "sm_" + std::to_string(compilation.target.chip);
  try {
    return compilation.toolchain.assemble(kernel.ptx,
                                          kernel.target == chip + "a" ? kernel.target : chip);
  } catch (const AssemblerError &error) {
    throw AssemblerError("cannot assemble kernel '" + compilation.name + "': " + error.what());
  }
}

Binary build(const Compilation &compilation) {
  Binary binary{generatePtx(compilation)};
  dumpKernel(compilation, binary.kernel);
  if (compilation.target.backend == Backend::Cuda)
    binary.assembly = assemble(compilation, binary.kernel);
  dumpAssembly(compilation, binary.assembly);
  return binary;
}

/// The general variant serves every launch, so it can stand in for one that does not assemble.
Binary buildOrGeneralize(const Compilation &compilation) {
  if (compilation.options.general)
    return build(compilation);
  std::string complaint;
  try {
    Binary binary = build(compilation);
    // Once the assemblers have refused it, the driver almost surely will.
    if (!binary.assembly.isFallback || !binary.assembly.cubin.empty())
      return binary;
    complaint = binary.assembly.log;
  } catch (const AssemblerError &error) {
    complaint = error.what();
  }
  Compilation unguarded = compilation;
  unguarded.options.general = true;
  Binary binary = build(unguarded);
  binary.assembly.isFallback = true;
  if (!binary.assembly.cubin.empty())
    warnOnce("general " + compilation.key(),
             "kernel '" + compilation.name +
                 "' runs its slower, general variant, because the "
                 "assembler refused the usual one. Please report this:\n" +
                 complaint);
  return binary;
}

Binary compileOnce(const Compilation &compilation, const std::string &key) {
  const DiskCache cache(*compilation.settings);
  const DiskCache::Claim claim(cache, key);
  if (std::optional<Binary> madeElsewhere = loadCached(compilation, key))
    return std::move(*madeElsewhere);

  Binary binary = buildOrGeneralize(compilation);
  if (!binary.assembly.isFallback)
    cache.store(key, serialize(binary));
  return binary;
}

} // namespace

std::string Compilation::key() const {
  return digest({"binary", buildId(), describe(target, options), toolchain.identity, tileText});
}

PendingBinary startCompiling(const Compilation &compilation) {
  dump(compilation, "input", withOptions(compilation));
  const std::string key = compilation.key();
  if (std::optional<Binary> cached = loadCached(compilation, key)) {
    std::promise<Binary> ready;
    ready.set_value(std::move(*cached));
    return ready.get_future();
  }
  return runInBackground([compilation, key] { return compileOnce(compilation, key); });
}

void reportBug(const Compilation &compilation, const std::exception &fault) {
  const std::string &cacheDirectory = compilation.settings->cacheDirectory;
  const std::string path =
      writeFile(cacheDirectory.empty() ? "" : cacheDirectory + "/despina-reproducers",
                fileStem(compilation) + ".mlir", withOptions(compilation));
  throw ReportedBug("Despina failed on kernel '" + compilation.name + "' for " +
                        compilation.target.name() + ": " + fault.what() +
                        "\nThis is a fault in Despina, not in the kernel. Please report it" +
                        (path.empty() ? "." : ", with the file " + path),
                    path);
}

} // namespace despina::runtime
