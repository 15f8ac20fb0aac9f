// RUN: not despina-opt %s --check-products 2>&1 | FileCheck %s

// No wait comes between the product and the sum.
// CHECK: uses the result of an asynchronous warpgroup_mma that may still be running
!A = tensor<64x16xf16>
!B = !gpu.buffer<tensor<16x8xf16> offsets [1, 2, 4, 8, 16, 32, 64]>
!D = tensor<64x8xf32>
func.func @used_in_flight(%a: !A, %b: !B, %zero: !D) {
  %started = gpu.wgmma %a, %b, %zero : (!A, !B, !D) -> !D loc("kernel.py":3:1)
  %twice = arith.addf %started, %started : !D loc("kernel.py":4:1)
  return
}
