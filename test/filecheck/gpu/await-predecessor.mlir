// RUN: despina-opt %s --await-predecessor | FileCheck %s

// The mbarriers and the arithmetic come first. Each partition waits before it touches memory, and
// so does a program that will touch none.
// CHECK-LABEL: @partitioned(
// CHECK:         gpu.mbarrier_init
// CHECK:         gpu.partitions
// CHECK-NEXT:      arith.addi
// CHECK-NEXT:      gpu.grid_wait
// CHECK-NEXT:      tile.load
// CHECK:         gpu.grid_wait
// CHECK-NEXT:    scf.if
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @partitioned(%x: !tile.ptr<i32>, %n: i32, %is: i1) {
  %full = gpu.alloc : !Mbarriers
  gpu.one_thread {
    gpu.mbarrier_init %full arrivals 1 : !Mbarriers
  }
  gpu.partitions warps [4] {
    %twice = arith.addi %n, %n : i32
    %v = tile.load %x : i32
  }
  scf.if %is {
    tile.store %x, %n : i32
  }
  return
}

// -----

// ptxas may move a load that is not coherent above the wait.
// CHECK-LABEL: @incoherent(
// CHECK-NOT:     gpu.grid_wait
func.func @incoherent(%x: !tile.ptr<i32>) {
  %v = tile.inline_asm "ld.global.nc.b32 $0, [$1];"(%x) {constraints = "=r,l", pack = 1 : i32}
      : (!tile.ptr<i32>) -> i32
  return
}
