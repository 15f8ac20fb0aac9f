// RUN: despina-opt %s --choose-dots --lower-dots | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: despina-opt %s --arch=80 --choose-dots --lower-dots | FileCheck %s --check-prefixes=CHECK,AMPERE

// A tile that two products read, one of them transposed, is stored once.
// CHECK-LABEL: @stored_once(
// HOPPER:        gpu.shared_store %{{.+}}, %[[X:[0-9]+]]
// HOPPER-NEXT:   gpu.proxy_fence
// HOPPER-NOT:    gpu.shared_store
// HOPPER:        %[[T:.+]] = gpu.view %[[X]]
// HOPPER:        gpu.wgmma %[[X]], %[[T]]
// AMPERE-NOT:    gpu.shared_store
// AMPERE:        gpu.mma
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @stored_once(%in: tensor<64x64x!tile.ptr<f16>>, %out: tensor<64x64x!tile.ptr<f32>>, %acc: !F) {
  %x = tile.load %in : !H
  %t = tile.permute %x [1, 0] : !H -> !H
  %y = tile.dot %x, %t, %acc : !H, !H -> !F
  tile.store %out, %y : !F
  return
}

// -----

// No instruction takes K = 1, so scalar code reads both operands from shared memory.
// CHECK-LABEL: @outer_product(
// CHECK-COUNT-2: gpu.shared_store
// CHECK:         gpu.fma_dot
!F = tensor<64x64xf32>
func.func @outer_product(%a: tensor<64x1xf16>, %b: tensor<1x64xf16>, %acc: !F, %out: tensor<64x64x!tile.ptr<f32>>) {
  %y = tile.dot %a, %b, %acc : tensor<64x1xf16>, tensor<1x64xf16> -> !F
  tile.store %out, %y : !F
  return
}
