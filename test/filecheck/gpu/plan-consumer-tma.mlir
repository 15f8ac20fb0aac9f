// RUN: despina-opt %s --plan-consumer-tma --annotate-accesses --choose-channels | FileCheck %s
// RUN: despina-opt %s --plan-consumer-tma --annotate-accesses --choose-channels --choose-dots \
// RUN:   --expand-channels | FileCheck %s --check-prefix=LOWERED

// A gathered operand does not cost the strided one its TMA.
// CHECK:         gpu.mapped_read {{.*}}#gpu.channel<tma by consumer, depth 3>
// CHECK:         tile.load {{.*}}#gpu.channel<copy by consumer, depth 3>

// Both share one pipeline, and its one barrier frees the stage that both refill.
// LOWERED:       gpu.mbarrier_init
// LOWERED:       scf.for
// LOWERED-NEXT:    gpu.async_wait
// LOWERED:         tile.barrier
// LOWERED:         gpu.mbarrier_wait
// LOWERED-NOT:     tile.barrier
// LOWERED:         gpu.async_copy
// LOWERED-NOT:     tile.barrier
// LOWERED:         gpu.tma_load
!I = tensor<64x64xi32>
!P = tensor<64x64x!tile.ptr<f16>>
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @mixed(%in: !tile.ptr<f16> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %zero: !F,
                 %picked: tensor<64x1xi32>, %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %i = tile.iota : tensor<64xi32>
  %across = tile.reshape %i : tensor<64xi32> -> tensor<1x64xi32>
  %starts = arith.muli %picked, %pitch : tensor<64x1xi32>
  %down = tile.broadcast %starts : tensor<64x1xi32> -> !I
  %columns = tile.broadcast %across : tensor<1x64xi32> -> !I
  %index = arith.addi %down, %columns : !I
  %ins = tile.splat %in : !P
  %pointers = tile.offset %ins, %index : !P, !I
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %y = tile.load %pointers : !H
    %next = tile.dot %y, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  %outs = tile.splat %out : tensor<64x64x!tile.ptr<f32>>
  %targets = tile.offset %outs, %index : tensor<64x64x!tile.ptr<f32>>, !I
  tile.store %targets, %sum : !F
  return
}
