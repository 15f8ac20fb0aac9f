// The version of PTX that a kernel states is the lowest that its instructions need, so that older
// assemblers and drivers take it.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

namespace despina::gpu::ptx {

/// Times ten. Driver 525, the oldest that is supported, takes it.
inline constexpr unsigned OldestVersion = 80;
inline constexpr llvm::StringLiteral VersionFlag = "despina.ptx-version";

inline unsigned versionNeededBy(const llvm::Module &module) {
  auto *flag = llvm::mdconst::extract_or_null<llvm::ConstantInt>(module.getModuleFlag(VersionFlag));
  return flag ? flag->getZExtValue() : OldestVersion;
}

/// Whoever emits an instruction that is newer than `OldestVersion` must call this.
inline void needVersion(llvm::IRBuilder<> &ir, unsigned version) {
  llvm::Module &module = *ir.GetInsertBlock()->getModule();
  module.setModuleFlag(llvm::Module::Max, VersionFlag, std::max(version, versionNeededBy(module)));
}

} // namespace despina::gpu::ptx
