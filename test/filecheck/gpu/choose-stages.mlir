// RUN: despina-opt %s --num-stages=2 --choose-stages | FileCheck %s

// Two stages of 2 KB keep too little in flight, and more cost the SM no program.
// CHECK-LABEL: @small_tiles(
// CHECK:         } {gpu.stages = 6 : i32}
!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
func.func @small_tiles(%p: tensor<32x32x!tile.ptr<f16>>, %zero: !F, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.load %p : !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  return
}

// -----

// A loop's own count is no hint.
// CHECK-LABEL: @own_count(
// CHECK-NOT:     gpu.stages
!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
func.func @own_count(%p: tensor<32x32x!tile.ptr<f16>>, %zero: !F, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.load %p : !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  } {tile.num_stages = 2 : i32}
  return
}
