// RUN: despina-opt %s --allocate-shared --insert-barriers --emit-ptx | FileCheck %s

// A matmul written by hand at the explicit level: out[128, 64] = a[128, depth] @ b[depth, 64]. A
// producer feeds two consumers through two stages. Each consumer takes 64 rows, and also adds up
// its columns, for which its warps meet at a barrier of their own.
// test/python/sim/test_explicit_level.py runs it.

// CHECK:       threads: 384
// CHECK:       setmaxnreg.dec.sync.aligned.u32 40
// CHECK:       cp.async.bulk.tensor.2d
// CHECK:       setmaxnreg.inc.sync.aligned.u32 232
// CHECK:       wgmma.mma_async
// CHECK:       bar.sync 15, 128
// CHECK:       setmaxnreg.inc.sync.aligned.u32 232
// CHECK:       wgmma.mma_async
// CHECK:       bar.sync 1, 128

#acc = #gpu.layout<registers [1, 8, 16, 32, 512] lanes [2, 4, 64, 128, 256] warps [1024, 2048]>
#row = #gpu.layout<registers [1, 8, 16, 32] lanes [2, 4, 0, 0, 0] warps [0, 0]>
!Acc = tensor<64x64xf32, #acc>
!Places = tensor<64x64xi32, #acc>
!Pointers = tensor<64x64x!tile.ptr<f32>, #acc>
!Sums = tensor<64xf32, #row>
!Columns = tensor<64xi32, #row>
!SumPointers = tensor<64x!tile.ptr<f32>, #row>
!Tile = !gpu.buffer<tensor<64x64xf16> offsets [1, 2, 4, 8, 16, 32, 72, 144, 288, 512, 1024, 2048]>
!Ring = !gpu.buffer<2 x tensor<64x64xf16>
                    offsets [1, 2, 4, 8, 16, 32, 72, 144, 288, 512, 1024, 2048]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>

func.func @two_consumers(%aData: !tile.ptr<f16>, %bData: !tile.ptr<f16>, %out: !tile.ptr<f32>,
                         %totals: !tile.ptr<f32>, %depth: i32) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4, registers = 168>,
    gpu.guards = #gpu.guards<steps [parameter 0, parameter 1, parameter 4, constant 64, constant 128,
                                    add 2 2] non_negative [] disjoint [0 2, 0 3, 1 2, 1 3]>,
    gpu.tensor_maps = [
      #gpu.tensor_map<element_bytes 2 swizzle 128 base 0 extents [2, 4] strides [5] box [64, 64]>,
      #gpu.tensor_map<element_bytes 2 swizzle 128 base 1 extents [3, 2] strides [4] box [64, 64]>]} {
  %true = arith.constant true
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %c4096 = arith.constant 4096 : i32
  %aUpper = gpu.alloc {scheduled} : !Ring
  %aLower = gpu.alloc {scheduled} : !Ring
  %b = gpu.alloc {scheduled} : !Ring
  %full = gpu.alloc : !Mbarriers
  %empty = gpu.alloc : !Mbarriers
  gpu.one_thread {
    gpu.prefetch_tensor_map {map = 0 : i32}
    gpu.mbarrier_init %full arrivals 1 : !Mbarriers
    gpu.mbarrier_init %empty arrivals 8 : !Mbarriers
    gpu.proxy_fence
  }

  gpu.partitions warps [4, 4] registers [232, 232, 40] {
    %zeroLower = arith.constant dense<0.0> : !Acc
    %outLower = tile.offset %out, %c4096 : !tile.ptr<f32>, i32
    %totalsLower = tile.offset %totals, %c64 : !tile.ptr<f32>, i32
    %productLower:3 = scf.for %k = %c0 to %depth step %c64
        iter_args(%acc = %zeroLower, %stage = %c0, %parity = %c0) -> (!Acc, i32, i32) : i32 {
      %aSlot = gpu.index %aLower[%stage] : !Ring
      %bSlot = gpu.index %b[%stage] : !Ring
      %tiles:2 = gpu.mbarrier_wait %full[%stage] parity %parity : !Mbarriers
          for %aSlot, %bSlot : !Tile, !Tile -> !Tile, !Tile
      %started = gpu.wgmma %tiles#0, %tiles#1, %acc : (!Tile, !Tile, !Acc) -> !Acc
      %done = gpu.wgmma_wait(%started) held() {pending = 0 : i32} : (!Acc) -> !Acc
      gpu.mbarrier_arrive %empty[%stage] if %true : !Mbarriers for %tiles#0, %tiles#1 : !Tile, !Tile
      %nextStage = arith.xori %stage, %c1 : i32
      %nextParity = arith.xori %parity, %stage : i32
      scf.yield %done, %nextStage, %nextParity : !Acc, i32, i32
    }
    %flatLower = tile.iota : tensor<4096xi32, #acc>
    %placesLower = tile.reshape %flatLower : tensor<4096xi32, #acc> -> !Places
    %outsLower = tile.splat %outLower : !Pointers
    %targetsLower = tile.offset %outsLower, %placesLower : !Pointers, !Places
    tile.store %targetsLower, %productLower#0 : !Acc
    %sumsLower = tile.reduce %productLower#0 {axis = 0 : i32} : (!Acc) -> !Sums {
    ^bb0(%x: f32, %y: f32):
      %sum = arith.addf %x, %y : f32
      tile.yield %sum : f32
    }
    %columnsLower = tile.iota : !Columns
    %basesLower = tile.splat %totalsLower : !SumPointers
    %sumTargetsLower = tile.offset %basesLower, %columnsLower : !SumPointers, !Columns
    tile.store %sumTargetsLower, %sumsLower : !Sums
  }, {
    gpu.one_thread elected {
      %end:2 = scf.for %k = %c0 to %depth step %c64
          iter_args(%stage = %c0, %parity = %c1) -> (i32, i32) : i32 {
        %upper = gpu.index %aUpper[%stage] : !Ring
        %lower = gpu.index %aLower[%stage] : !Ring
        %right = gpu.index %b[%stage] : !Ring
        gpu.mbarrier_wait %empty[%stage] parity %parity : !Mbarriers
        gpu.mbarrier_expect %full[%stage] bytes 24576 : !Mbarriers
        gpu.tma_load %upper at(%k, %c0) on %full[%stage] {map = 0 : i32, axes = array<i32: 1, 0>}
            : !Tile, !Mbarriers
        gpu.tma_load %lower at(%k, %c64) on %full[%stage] {map = 0 : i32, axes = array<i32: 1, 0>}
            : !Tile, !Mbarriers
        gpu.tma_load %right at(%c0, %k) on %full[%stage] {map = 1 : i32, axes = array<i32: 1, 0>}
            : !Tile, !Mbarriers
        %nextStage = arith.xori %stage, %c1 : i32
        %nextParity = arith.xori %parity, %stage : i32
        scf.yield %nextStage, %nextParity : i32, i32
      }
    }
  }

  %zeroUpper = arith.constant dense<0.0> : !Acc
  %productUpper:3 = scf.for %k = %c0 to %depth step %c64
      iter_args(%acc = %zeroUpper, %stage = %c0, %parity = %c0) -> (!Acc, i32, i32) : i32 {
    %aSlot = gpu.index %aUpper[%stage] : !Ring
    %bSlot = gpu.index %b[%stage] : !Ring
    %tiles:2 = gpu.mbarrier_wait %full[%stage] parity %parity : !Mbarriers
        for %aSlot, %bSlot : !Tile, !Tile -> !Tile, !Tile
    %started = gpu.wgmma %tiles#0, %tiles#1, %acc : (!Tile, !Tile, !Acc) -> !Acc
    %done = gpu.wgmma_wait(%started) held() {pending = 0 : i32} : (!Acc) -> !Acc
    gpu.mbarrier_arrive %empty[%stage] if %true : !Mbarriers for %tiles#0, %tiles#1 : !Tile, !Tile
    %nextStage = arith.xori %stage, %c1 : i32
    %nextParity = arith.xori %parity, %stage : i32
    scf.yield %done, %nextStage, %nextParity : !Acc, i32, i32
  }
  %flatUpper = tile.iota : tensor<4096xi32, #acc>
  %placesUpper = tile.reshape %flatUpper : tensor<4096xi32, #acc> -> !Places
  %outsUpper = tile.splat %out : !Pointers
  %targetsUpper = tile.offset %outsUpper, %placesUpper : !Pointers, !Places
  tile.store %targetsUpper, %productUpper#0 : !Acc
  %sumsUpper = tile.reduce %productUpper#0 {axis = 0 : i32} : (!Acc) -> !Sums {
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tile.yield %sum : f32
  }
  %columnsUpper = tile.iota : !Columns
  %basesUpper = tile.splat %totals : !SumPointers
  %sumTargetsUpper = tile.offset %basesUpper, %columnsUpper : !SumPointers, !Columns
  tile.store %sumTargetsUpper, %sumsUpper : !Sums
  return
}
