// RUN: despina-opt %s --place-tensor-maps | FileCheck %s

// CHECK-LABEL: @from_arguments(
// CHECK-SAME:    gpu.tensor_maps
// CHECK:         gpu.tensor_map_address
// CHECK-NOT:     gpu.global_table
!P = !tile.ptr<f32>
#form = #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [] strides [] box [32]>
func.func @from_arguments(%base: !P, %extent: i32) {
  %map = gpu.describe %base, %extent {form = #form} : (!P, i32) -> !P
  gpu.prefetch_tensor_map %map : !P
  return
}

// -----

// The launcher cannot know an extent that differs from program to program.
// CHECK-LABEL: @from_the_program(
// CHECK:         gpu.global_table
// CHECK:         scf.while
// CHECK:         gpu.build_tensor_map
// CHECK:         gpu.prefetch_tensor_map
// CHECK:         tile.atomic
!P = !tile.ptr<f32>
#form = #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [] strides [] box [32]>
func.func @from_the_program(%base: !P) {
  %extent = tile.program_id 0
  %map = gpu.describe %base, %extent {form = #form} : (!P, i32) -> !P
  gpu.prefetch_tensor_map %map : !P
  return
}
