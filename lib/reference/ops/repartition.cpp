#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

Multilinear identity(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  return {.y = {{x}}, .terms = {{.a = 0, .axes = axes_over(x, x)}}};
}

}  // namespace

Family repartition_ops() { return {define("repartition", identity)}; }

}  // namespace distop::reference
