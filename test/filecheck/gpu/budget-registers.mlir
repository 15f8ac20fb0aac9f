// RUN: despina-opt %s --num-warps=8 --budget-registers | FileCheck %s

// Shared memory has room for one block, whose 384 threads start with 168 of the SM's 65,536
// registers each. The producer then gives the consumers all that they can use.
// CHECK-LABEL: @with_producer(
// CHECK-SAME:    #gpu.kernel<arch = 90, warps = 8, registers = 168>
// CHECK:         gpu.partitions warps [4] registers [240, 24]
func.func @with_producer() {
  %all = gpu.alloc {gpu.area = #gpu.area<16 at 200000>} : !gpu.buffer<2 x !gpu.mbarrier>
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  return
}

// -----

// With neither a producer nor a wgmma, the assembler chooses.
// CHECK-LABEL: @plain(
// CHECK-SAME:    #gpu.kernel<arch = 90, warps = 8>
func.func @plain() {
  return
}
