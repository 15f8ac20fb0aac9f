// RUN: despina-opt %s --num-warps=4 --isolate-roles | FileCheck %s

// The sum is computed again, and the loaded value is passed. The larger worker comes first.
// CHECK-LABEL: @two_workers(
// CHECK-SAME:    gpu.worker_warps = 5
// CHECK:         %[[LOADED:.*]] = tile.load
// CHECK:         gpu.fork warps [1, 4] mailbox {{.*}} passing %[[LOADED]] : i32
// CHECK-SAME:      starts = array<i32: 8, 4>
// CHECK-NEXT:      gpu.one_thread elected
// CHECK-NEXT:        arith.addi
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
!P = !tile.ptr<i32>
func.func @two_workers(%p: !P, %n: i32) {
  %ring = gpu.alloc : !Mbarriers
  %sum = arith.addi %n, %n : i32
  %loaded = tile.load %p : i32
  %fork = gpu.fork warps [1, 4] attributes {roles = ["own", "small", "large"]} {
    gpu.mbarrier_wait %ring[%sum] parity %loaded : !Mbarriers
  }, {
    tile.barrier
  }
  gpu.rejoin %fork
  return
}
