#include "runtime/cache/Digest.h"

#include "support/Error.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/MathExtras.h>

#include <dlfcn.h>
#include <link.h>
#include <span>

namespace despina::runtime {

std::string digest(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hasher;
  for (const std::string_view part : parts) {
    hasher.update(std::to_string(part.size()) + ":");
    hasher.update(llvm::StringRef(part));
  }
  return llvm::toHex(hasher.final<digestLength / 2>(), /*LowerCase=*/true);
}

/// The note that the linker wrote. It is read from memory, because an upgrade may have replaced
/// the file since it was loaded.
static std::string readBuildId() {
  Dl_info self;
  require(dladdr(reinterpret_cast<void *>(&readBuildId), &self), "the library must find itself");
  const auto *image = static_cast<const char *>(self.dli_fbase);
  const auto *header = reinterpret_cast<const ElfW(Ehdr) *>(image);
  const auto *segments = reinterpret_cast<const ElfW(Phdr) *>(image + header->e_phoff);
  for (const auto &segment : std::span(segments, header->e_phnum)) {
    for (size_t at = 0; segment.p_type == PT_NOTE && at < segment.p_memsz;) {
      const char *start = image + segment.p_vaddr + at;
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(start);
      const size_t contents = sizeof *note + llvm::alignTo(note->n_namesz, 4);
      if (note->n_type == NT_GNU_BUILD_ID)
        return {start + contents, note->n_descsz};
      at += contents + llvm::alignTo(note->n_descsz, 4);
    }
  }
  throw CompilerBug("the library must be linked with --build-id");
}

const std::string &buildId() {
  static const std::string id = readBuildId();
  return id;
}

} // namespace despina::runtime
