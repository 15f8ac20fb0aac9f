// RUN: despina-opt %s --arch=100 --choose-dots --expand-channels --lower-dots --keep-accumulators \
// RUN:   --assign-layouts --split-off-issuer | FileCheck %s

// The inner loop leaves the kernel's own warps, which read one accumulator while the other fills.
// CHECK-LABEL: @matmul(
// CHECK:         gpu.tensor_alloc
// CHECK:         gpu.partitions warps [4, 4]
// CHECK:           gpu.tma_load
// CHECK:           gpu.one_thread elected
// CHECK:             gpu.tensor_index
// CHECK:             gpu.tensor_mma
// CHECK-COUNT-2:     gpu.tensor_commit
// CHECK:         scf.for
// CHECK-NOT:       scf.for
// CHECK:           gpu.tensor_wait
// CHECK:           gpu.tensor_load
// CHECK-NEXT:      gpu.mbarrier_arrive
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
#map = #gpu.tensor_map<element_bytes 2 swizzle 128 base 0 extents [0, 0] strides [0] box [64, 64]>
#tma = #gpu.channel<tma by producer, depth 2>
func.func @matmul(%to: !tile.ptr<f32>, %n: i32) attributes {gpu.tensor_maps = [#map]} {
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  %zero = arith.constant dense<0.0> : !F
  scf.for %i = %n to %n step %n : i32 {
    %y = scf.for %k = %n to %n step %n iter_args(%acc = %zero) -> !F : i32 {
      %x = gpu.mapped_read %k, %i {map = 0 : i32, axes = array<i32: 1, 0>, gpu.channel = #tma} : (i32, i32) -> !H
      %sum = tile.dot %x, %x, %acc : !H, !H -> !F
      scf.yield %sum : !F
    }
    tile.store %out, %y : !F
  }
  return
}

// -----

// Threads read the stage too, so they must keep step with the products.
// CHECK-LABEL: @stage_is_shared(
// CHECK:         gpu.partitions warps [4] {
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
#map = #gpu.tensor_map<element_bytes 2 swizzle 128 base 0 extents [0, 0] strides [0] box [64, 64]>
#tma = #gpu.channel<tma by producer, depth 2>
func.func @stage_is_shared(%to: !tile.ptr<f32>, %copy: !tile.ptr<f16>, %n: i32) attributes {gpu.tensor_maps = [#map]} {
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  %copies = tile.splat %copy : tensor<64x64x!tile.ptr<f16>>
  %zero = arith.constant dense<0.0> : !F
  %y = scf.for %k = %n to %n step %n iter_args(%acc = %zero) -> !F : i32 {
    %x = gpu.mapped_read %k, %k {map = 0 : i32, axes = array<i32: 1, 0>, gpu.channel = #tma} : (i32, i32) -> !H
    %sum = tile.dot %x, %x, %acc : !H, !H -> !F
    tile.store %copies, %x : !H
    scf.yield %sum : !F
  }
  tile.store %out, %y : !F
  return
}
