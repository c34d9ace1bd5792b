#include "plan/dtypes.hpp"

#include "plan/op_info.hpp"

namespace distop {
namespace {

bool states_dtype(const Tensor& tensor) {
  return tensor.request != nullptr && tensor.request->dtype.has_value();
}

// Where the scenario would have to change a tensor's dtype.
std::string dtype_path(const Tensor& tensor) {
  return states_dtype(tensor) ? tensor.path + ".dtype" : "dtype";
}

DType default_dtype(const Domain& domain, DType numeric) {
  if (domain.kind == Domain::index) return DType::int64;
  return domain.kind == Domain::mask ? DType::boolean : numeric;
}

void require_fits_domain(const Tensor& tensor, const Domain& domain, const std::string& op) {
  const bool is_mask = domain.kind == Domain::mask;
  if (is_integer(tensor.dtype) && (tensor.dtype == DType::boolean) == is_mask) return;
  fail(Code::unsupported, dtype_path(tensor), "{} is {} for {}, so it must be {}, not {}.",
       tensor.name, is_mask ? "a mask" : "an index", op, is_mask ? "bool" : "int32 or int64",
       name_of(tensor.dtype));
}

[[noreturn]] void refuse_mixture(const Step& step, const Tensor& first, const Tensor& second) {
  const auto described = [](const Tensor& tensor) {
    const bool inherits = tensor.role == Tensor::Role::input && !states_dtype(tensor);
    return fmt::format("{} is {}{}", tensor.name, name_of(tensor.dtype),
                       inherits ? " (the case's dtype)" : "");
  };
  std::string path = dtype_path(states_dtype(second) ? second : first);
  if (!step.request->path.empty()) path = step.request->path + "in";
  fail(Code::unsupported, path,
       "{} and {}, but {} computes in one dtype. Give them the same, or convert one in a \"cast\" "
       "step.",
       described(first), described(second), step.request->op->name);
}

void require_op_takes(const OpInfo& op, const Tensor& tensor) {
  if (is_integer(tensor.dtype) && op.takes == Takes::floats) {
    fail(Code::unsupported, dtype_path(tensor),
         "{} needs a floating-point dtype: {} is for ops that only move{} data.", op.name,
         name_of(tensor.dtype), tensor.dtype == DType::boolean ? "" : " or add");
  }
  if (tensor.dtype == DType::boolean && op.takes == Takes::numbers) {
    fail(Code::unsupported, dtype_path(tensor),
         "{} adds its operands, and bool is for ops that only move data. Use int32.", op.name);
  }
}

// `op` is null for a collective.
void settle_step(Plan& plan, Step& step, const Op* op) {
  const Tensor* first = nullptr;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    const Tensor& tensor = plan.tensors[step.inputs[i].tensor];
    if (op != nullptr && !op->operands[i].domain.is_numeric()) {
      require_fits_domain(tensor, op->operands[i].domain, step.request->op->name);
      continue;
    }
    if (first == nullptr) first = &tensor;
    if (tensor.dtype != first->dtype) refuse_mixture(step, *first, tensor);
    require_op_takes(*step.request->op, tensor);
  }
  step.dtype = first == nullptr ? plan.source->dtype : first->dtype;

  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    Tensor& tensor = plan.tensors[step.outputs[i].tensor];
    tensor.dtype = step.dtype;
    if (op != nullptr) {
      const Operand& operand = op->operands[step.inputs.size() + i];
      tensor.dtype = operand.dtype.value_or(default_dtype(operand.domain, step.dtype));
    }
    if (!states_dtype(tensor) || tensor.request->dtype == tensor.dtype) continue;
    fail(Code::unsupported, dtype_path(tensor),
         "{} makes {} in {}. For another dtype, convert it in a \"cast\" step.",
         step.request->op->name, tensor.name, name_of(tensor.dtype));
  }
}

void require_summands_fit(const Tensor& tensor) {
  if (!tensor.layout || !is_integer(tensor.dtype)) return;
  const Reduce reduce = tensor.layout->reduce;
  if (reduce == Reduce::avg || reduce == Reduce::logsumexp) {
    fail(Code::unsupported, tensor.path + ".reduce", "{} needs a floating-point dtype.",
         name_of(reduce));
  }
  if (tensor.dtype == DType::boolean && !tensor.layout->partial.empty())
    fail(Code::unsupported, tensor.path, "{} is bool, so it cannot be partial.", tensor.name);
}

void settle_gradient(Tensor& tensor) {
  tensor.gradient_dtype = tensor.dtype;
  if (tensor.request == nullptr || !tensor.request->grad_dtype) return;
  tensor.gradient_dtype = *tensor.request->grad_dtype;
  for (const DType dtype : {tensor.dtype, tensor.gradient_dtype}) {
    if (!is_integer(dtype)) continue;
    fail(Code::unsupported, tensor.path + ".grad.dtype",
         "a tensor and its gradient must both be floating-point, not {}.", name_of(dtype));
  }
}

// The ranks may sum a weight's gradient before it is back at the weight: at a copy that was cast,
// permuted or gathered. So a stated dtype holds for such copies' gradients too.
void carry_gradient_dtypes(Plan& plan) {
  std::vector<bool> is_stated;
  is_stated.reserve(plan.tensors.size());
  for (const Tensor& tensor : plan.tensors)
    is_stated.push_back(tensor.request != nullptr && tensor.request->grad_dtype);
  for (Step& step : plan.steps) {
    const OpInfo& op = *step.request->op;
    if (op.takes != Takes::anything || op.is_collective()) continue;
    const DType dtype = plan.tensors[step.inputs[0].tensor].gradient_dtype;
    const auto agrees = [&](const Use& use) {
      return is_stated[use.tensor] && plan.tensors[use.tensor].gradient_dtype == dtype;
    };
    Tensor& copy = plan.tensors[step.outputs[0].tensor];
    if (copy.role == Tensor::Role::output || !std::ranges::all_of(step.inputs, agrees)) continue;
    step.carries_gradient = true;
    copy.gradient_dtype = dtype;
    is_stated[step.outputs[0].tensor] = true;
  }
}

}  // namespace

void settle_dtypes(Plan& plan, const std::vector<Placement>& placements) {
  for (Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input) continue;
    tensor.dtype = tensor.request->dtype.value_or(default_dtype(tensor.domain, plan.source->dtype));
  }
  for (std::size_t s = 0; s < plan.steps.size(); ++s) {
    Step& step = plan.steps[s];
    within_step(plan, step, [&] { settle_step(plan, step, placements[s].op.get()); });
  }
  for (Tensor& tensor : plan.tensors) {
    require_summands_fit(tensor);
    settle_gradient(tensor);
  }
  carry_gradient_dtypes(plan);
  for (const Tensor& tensor : plan.tensors) {
    if (!tensor.shape) continue;
    require_fits(*tensor.shape, tensor.dtype, tensor.path + ".shape");
    require_fits(*tensor.shape, tensor.gradient_dtype, tensor.path + ".shape");
  }
}

}  // namespace distop
