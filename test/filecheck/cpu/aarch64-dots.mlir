// target=native processor=armv8.6-a features=+bf16,+dotprod,+lse,+neon
// RUN: despina-opt %s | FileCheck %s --check-prefix=BF16
// RUN: sed 's/bf16>/i8>/g; s/f32>/i32>/g' %s | despina-opt | FileCheck %s --check-prefix=INT8
// RUN: sed '1s/+bf16,+dotprod,+lse,//' %s | despina-opt | FileCheck %s --check-prefix=BASE

// Each Arm processor gets the dot instructions that it has, and no others. Operands that could be
// denormal go to plain multiply-adds, since bfdot would flush them.
// BF16-DAG: bfdot v{{[0-9]+}}.4s
// BF16-DAG: fmla v{{[0-9]+}}.4s
// INT8:     sdot v{{[0-9]+}}.4s
// BASE-NOT: bfdot
// BASE:     fmla v{{[0-9]+}}.4s
// BASE-NOT: bfdot
func.func @product(%in: !tile.ptr<bf16>, %out: !tile.ptr<f32>) {
  %index = tile.iota : tensor<1024xi32>
  %offsets = tile.reshape %index : tensor<1024xi32> -> tensor<32x32xi32>
  %ins = tile.splat %in : tensor<32x32x!tile.ptr<bf16>>
  %from = tile.offset %ins, %offsets : tensor<32x32x!tile.ptr<bf16>>, tensor<32x32xi32>
  %outs = tile.splat %out : tensor<32x32x!tile.ptr<f32>>
  %to = tile.offset %outs, %offsets : tensor<32x32x!tile.ptr<f32>>, tensor<32x32xi32>
  %a = tile.load %from : tensor<32x32xbf16>
  %c = tile.load %to : tensor<32x32xf32>
  %d = tile.dot %a, %a, %c : tensor<32x32xbf16>, tensor<32x32xbf16> -> tensor<32x32xf32>
  tile.store %to, %d : tensor<32x32xf32>
  return
}
