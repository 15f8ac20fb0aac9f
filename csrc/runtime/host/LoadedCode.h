// LoadedCode: a kernel's object file, linked into executable memory for as long as this lives.
#pragma once

#include "cpu/Compile.h"

namespace despina::runtime {

class LoadedCode {
public:
  /// Throws CompilerBug if the object needs more than the system's own libraries.
  explicit LoadedCode(const cpu::Kernel &binary);
  ~LoadedCode();

  cpu::EntryPoint entry() const { return entryPoint; }

private:
  class Memory;
  std::unique_ptr<Memory> memory;
  cpu::EntryPoint entryPoint = nullptr;
};

} // namespace despina::runtime
