// RUN: despina-opt %s --annotate-accesses --assign-layouts --prefetch-rows | FileCheck %s

// The next row is asked for before the warps meet at this row's reduction, if the grid has no more
// programs than the chip has SMs.
// CHECK-LABEL: @long_rows(
// CHECK:         arith.constant 132
// CHECK:         tile.load
// CHECK:         gpu.prefetch
// CHECK-NEXT:    tile.reduce
!F = tensor<2048xf32>
!P = tensor<2048x!tile.ptr<f32>>
func.func @long_rows(%in: !tile.ptr<f32> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %length = arith.constant 2048 : i32
  %i = tile.iota : tensor<2048xi32>
  scf.for %start = %c0 to %n step %length : i32 {
    %row = tile.offset %in, %start : !tile.ptr<f32>, i32
    %base = tile.splat %row : !P
    %p = tile.offset %base, %i : !P, tensor<2048xi32>
    %x = tile.load %p : !F
    %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
    ^bb0(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      tile.yield %both : f32
    }
    tile.store %out, %sum : f32
  }
  return
}

// -----

// Rows this long, from every SM, would evict each other from L2.
// CHECK-LABEL: @huge_rows(
// CHECK-NOT:     gpu.prefetch
!F = tensor<16384xf32>
!P = tensor<16384x!tile.ptr<f32>>
func.func @huge_rows(%in: !tile.ptr<f32> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %length = arith.constant 16384 : i32
  %i = tile.iota : tensor<16384xi32>
  scf.for %start = %c0 to %n step %length : i32 {
    %row = tile.offset %in, %start : !tile.ptr<f32>, i32
    %base = tile.splat %row : !P
    %p = tile.offset %base, %i : !P, tensor<16384xi32>
    %x = tile.load %p : !F
    %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
    ^bb0(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      tile.yield %both : f32
    }
    tile.store %out, %sum : f32
  }
  return
}

// -----

// The kernel's author has said how far ahead this loop's loads run.
// CHECK-LABEL: @one_stage(
// CHECK-NOT:     gpu.prefetch
!F = tensor<2048xf32>
!P = tensor<2048x!tile.ptr<f32>>
func.func @one_stage(%in: !tile.ptr<f32> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %length = arith.constant 2048 : i32
  %i = tile.iota : tensor<2048xi32>
  scf.for %start = %c0 to %n step %length : i32 {
    %row = tile.offset %in, %start : !tile.ptr<f32>, i32
    %base = tile.splat %row : !P
    %p = tile.offset %base, %i : !P, tensor<2048xi32>
    %x = tile.load %p : !F
    %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
    ^bb0(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      tile.yield %both : f32
    }
    tile.store %out, %sum : f32
  } {tile.num_stages = 1 : i32}
  return
}
