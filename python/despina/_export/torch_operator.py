"""Writes the C++ that registers an export's launcher as a PyTorch operator."""

from __future__ import annotations

from despina._export import ctext
from despina._export.arguments import Kind
from despina._export.interface import Parameter
from despina._export.launcher import Plan

#: For each kind, its type in a schema and the method of parts/operator.cpp that reads it.
_FORMS = {
    Kind.TENSOR: ("Tensor", "tensor"),
    Kind.DESCRIPTOR: ("Tensor", "descriptor"),
    Kind.INTEGER: ("SymInt", "integer"),
    Kind.BOOLEAN: ("bool", "boolean"),
    Kind.REAL: ("float", "real"),
}


def schema(plan: Plan) -> str:
    """Marks what a variant may write, which is how `torch.compile` orders and copies tensors."""

    def declare(index: int, parameter: Parameter) -> str:
        alias = f"(a{index}!)" if parameter.name in plan.written else ""
        name = parameter.name if parameter.name.isascii() else parameter.field
        return f"{_FORMS[parameter.kind][0]}{alias}{'?' * parameter.is_optional} {name}"

    declared = (declare(index, parameter) for index, parameter in enumerate(plan.parameters))
    return f"{plan.name}({', '.join(declared)}) -> ()"


def source(plan: Plan, namespace: str) -> str:
    reads = "".join(
        f"  const auto {each.field} = call.{_FORMS[each.kind][1]}({index});\n"
        for index, each in enumerate(plan.parameters)
    )
    passed = "".join(
        f", {'&' * (each.kind is Kind.DESCRIPTOR)}{each.field}" for each in plan.parameters
    )
    usual = "kCUDA" if plan.targets[0].startswith("sm_") else "kCPU"
    return f"""{ctext.comment(plan.banner)}
#include "{plan.name}.h"

{ctext.part("operator.cpp")}
static void run(const c10::OperatorHandle &op, torch::jit::Stack *stack) {{
  const Call call(op, *stack, c10::{usual});
  call.await_pinned_tensors();
{reads}  const auto storages = call.storages();
  call.finish({plan.name}_launch_views(storages.data(), storages.size(), call.device(),
                                       call.stream(){passed}),
              {plan.name}_error);
  drop_arguments(op, stack);
}}

TORCH_LIBRARY_FRAGMENT({namespace}, library) {{
  library.def("{schema(plan)}",
              {{at::Tag::needs_exact_strides, at::Tag::pt2_compliant_tag}});
  library.impl("{plan.name}", c10::DispatchKey::CompositeExplicitAutograd,
               torch::CppFunction::makeFromBoxedFunction<&run>());
  library.impl("{plan.name}", c10::DispatchKey::Meta,
               torch::CppFunction::makeFromBoxedFunction<&drop_arguments>());
}}
"""
