// RUN: despina-opt %s --narrow-floats --simplify | FileCheck %s

// Four bits times a bfloat16 is exact in float32, but sixteen bits are no bfloat16.
// CHECK-LABEL: @narrowed(
// CHECK:         arith.mulf {{.*}} : tensor<32xbf16>
// CHECK:         arith.mulf {{.*}} : tensor<32xf32>
!I = tensor<32xi32>
!F = tensor<32xf32>
!H = tensor<32xbf16>
func.func @narrowed(%w: !I, %scale: !H, %out: tensor<32x!tile.ptr<bf16>>) {
  %few = arith.constant dense<15> : !I
  %many = arith.constant dense<65535> : !I
  %wide = tile.convert %scale : !H -> !F
  %small = arith.andi %w, %few : !I
  %a = arith.sitofp %small : !I to !F
  %b = arith.mulf %a, %wide : !F
  %c = tile.convert %b : !F -> !H
  tile.store %out, %c : !H
  %large = arith.andi %w, %many : !I
  %d = arith.sitofp %large : !I to !F
  %e = arith.mulf %d, %wide : !F
  %f = tile.convert %e : !F -> !H
  tile.store %out, %f : !H
  return
}
