// RUN: despina-opt %s --num-warps=2 --choose-warps | FileCheck %s

// One warp holds this row, and then reduces it without a barrier.
// CHECK:       runs on 1 warp
// CHECK-LABEL: @short_row(
!F = tensor<64xf32>
func.func @short_row(%p: tensor<64x!tile.ptr<f32>>) {
  %x = tile.load %p : !F
  %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    tile.yield %both : f32
  }
  %sums = tile.splat %sum : !F
  %y = arith.divf %x, %sums : !F
  tile.store %p, %y : !F
  return
}

// -----

// Two warps would need 256 registers in each thread for this row.
// CHECK:       runs on {{4|8}} warps
// CHECK-LABEL: @long_row(
!F = tensor<16384xf32>
func.func @long_row(%p: tensor<16384x!tile.ptr<f32>>) {
  %x = tile.load %p : !F
  %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    tile.yield %both : f32
  }
  %sums = tile.splat %sum : !F
  %y = arith.divf %x, %sums : !F
  tile.store %p, %y : !F
  return
}

// -----

// Inline PTX can see how many threads there are.
// CHECK-NOT:   runs on
// CHECK-LABEL: @sees_threads(
!F = tensor<64xf32>
func.func @sees_threads(%p: tensor<64x!tile.ptr<f32>>) {
  %threads = tile.inline_asm "mov.u32 $0, %ntid.x;"() {constraints = "=r", pack = 1 : i32} : () -> i32
  %x = tile.load %p : !F
  %sum = tile.reduce %x {axis = 0 : i32} : (!F) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    tile.yield %both : f32
  }
  %sums = tile.splat %sum : !F
  %y = arith.divf %x, %sums : !F
  tile.store %p, %y : !F
  return
}
