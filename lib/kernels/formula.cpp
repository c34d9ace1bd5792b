#include "kernels/formula.hpp"

#include "kernels/formula_table.hpp"

namespace distop::formula {

int arity_of(Formula which) {
  int arity = 0;
  with_formula<double>(which, [&]<typename Function>(Function) {
    static_assert(Traits<Function>::arity <= max_arguments);
    arity = Traits<Function>::arity;
  });
  return arity;
}

bool has_float32_form(Formula which) {
  bool has = false;
  with_formula<float>(which, [&](auto) { has = true; });
  return has && !which.needs_float64;
}

bool takes_two_floats(Formula which) {
  bool takes = false;
  with_formula<float>(
      which, [&]<typename Function>(Function) { takes = Traits<Function>::takes_two_floats; });
  return takes;
}

}  // namespace distop::formula
