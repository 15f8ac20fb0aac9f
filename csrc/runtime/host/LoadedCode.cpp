#include "runtime/host/LoadedCode.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>

#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;

namespace despina::runtime {

namespace {

/// Looks only where a C compiler's link would, so that what runs here also runs when exported.
class SystemLibraries : public LegacyJITSymbolResolver {
public:
  JITSymbol findSymbolInLogicalDylib(const std::string &) override { return nullptr; }

  JITSymbol findSymbol(const std::string &name) override {
    static const std::array<void *, 2> libraries = {dlopen("libm.so.6", RTLD_LAZY),
                                                    dlopen("libgcc_s.so.1", RTLD_LAZY)};
    for (void *library : libraries)
      if (void *address = library ? dlsym(library, name.c_str()) : nullptr)
        return {reinterpret_cast<uintptr_t>(address), JITSymbolFlags::Exported};
    // Left to itself, the linker would end the process.
    missing += " " + name;
    return {reinterpret_cast<uintptr_t>(&abort), JITSymbolFlags::Exported};
  }

  std::string missing;
};

} // namespace

/// One mapping holds every section, within reach of each other. Kernels have no variables, so once
/// it is linked none of it is writable.
class LoadedCode::Memory : public RuntimeDyld::MemoryManager {
public:
  ~Memory() override {
    if (start)
      munmap(start, size);
  }

  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code, Align codeAlign, uintptr_t constants,
                              Align constantAlign, uintptr_t data, Align dataAlign) override {
    const uint64_t padding = codeAlign.value() + constantAlign.value() + dataAlign.value();
    size = alignTo(code + constants + data + 8 * padding, getpagesize());
    void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      throw std::bad_alloc();
    start = static_cast<uint8_t *>(mapping);
  }

  uint8_t *allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned, StringRef) override {
    const size_t offset = alignTo(used, std::max(alignment, 1u));
    used = offset + bytes;
    require(used <= size, "a kernel's sections fit in what the linker reserved");
    return start + offset;
  }

  uint8_t *allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned id, StringRef name,
                               bool) override {
    return allocateCodeSection(bytes, alignment, id, name);
  }

  // Nothing is ever thrown through a kernel.
  void registerEHFrames(uint8_t *, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}

  bool finalizeMemory(std::string *) override {
    if (mprotect(start, size, PROT_READ | PROT_EXEC) != 0)
      throw std::system_error(errno, std::generic_category(),
                              "cannot make a kernel's code executable");
    __builtin___clear_cache(reinterpret_cast<char *>(start),
                            reinterpret_cast<char *>(start + size));
    return false;
  }

private:
  uint8_t *start = nullptr;
  size_t size = 0;
  size_t used = 0;
};

LoadedCode::LoadedCode(const cpu::Kernel &binary) : memory(std::make_unique<Memory>()) {
  auto object = object::ObjectFile::createObjectFile({binary.object, binary.manifest.entry});
  if (!object)
    throw CompilerBug("cannot read the kernel's object: " + toString(object.takeError()));
  SystemLibraries libraries;
  RuntimeDyld linker(*memory, libraries);
  if (linker.loadObject(**object))
    linker.resolveRelocations();
  if (linker.hasError())
    throw CompilerBug("cannot link the kernel: " + linker.getErrorString().str());
  if (!libraries.missing.empty())
    throw CompilerBug("the kernel calls what the C library lacks:" + libraries.missing);
  memory->finalizeMemory(nullptr);
  entryPoint =
      reinterpret_cast<cpu::EntryPoint>(linker.getSymbolLocalAddress(binary.manifest.entry));
  require(entryPoint != nullptr, "a kernel's object defines its entry point");
}

LoadedCode::~LoadedCode() = default;

} // namespace despina::runtime
