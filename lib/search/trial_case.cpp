#include "search/trial_case.hpp"

#include "scenario/read.hpp"

namespace distop {
namespace {

// The op's own parameters among the user's. `bias` and `affine` follow from the number of inputs.
Params params_of_op(const OpInfo& op, const Json& drawn, const ShardedSignature& signature) {
  Json given = Json::object();
  for (const auto& param : drawn.items()) {
    if (find_param(op, param.key()) != nullptr && !param.value().is_null())
      given[param.key()] = param.value();
  }
  Params params = read_params(op, Node(given, "params"));
  const auto names = [&] { return signature_of(op, params, std::ssize(signature.inputs)); };
  const Signature as_stated = names();
  for (const char* flag : {"bias", "affine"}) {
    if (names().inputs.size() == signature.inputs.size() || !params.takes(flag)) continue;
    if (given.contains(flag)) continue;
    Param other = params[flag];
    other.numbers = {other.flag() ? 0.0 : 1.0};
    params.set(flag, other);
  }
  const auto require_count = [&](const std::vector<SignedTensor>& own, Words Signature::*side,
                                 const char* noun) {
    if (own.size() == (names().*side).size()) return;
    const Words& wanted = as_stated.*side;
    signature.refuse(own[std::min(wanted.size(), own.size() - 1)].at,
                     fmt::format("with these params, {} has {} ({}).", op.name,
                                 counted(std::ssize(wanted), noun), join(wanted)));
  };
  require_count(signature.inputs, &Signature::inputs, "input");
  require_count(signature.outputs, &Signature::outputs, "output");
  return params;
}

}  // namespace

void apply_declaration(const Declaration& declaration, const Mesh& mesh, TensorRequest& input) {
  if (const auto fill = declaration.fills.find(input.name); fill != declaration.fills.end())
    input.fill = input.fill.value_or(fill->second);
  const auto gradient = declaration.grads.find(input.name);
  if (gradient == declaration.grads.end()) return;
  if (!gradient->second) input.requires_grad = false;
  if (gradient->second && !input.grad) input.grad = gradient->second->layout_on(mesh);
}

Json sent_params_of(const Declaration& declaration, const Space& space, const Draw& draw) {
  Json sent = Json::object();
  const Json sizes = sizes_of(space, draw);
  for (const auto& param : declaration.params.items()) {
    if (sizes.contains(param.key())) sent[param.key()]["value"] = sizes[param.key()];
  }
  for (std::size_t i = 0; i < draw.params.size(); ++i) {
    const ParamChoice& param = space.params[i];
    if (draw.params[i] < std::ssize(declaration.params[param.name])) {
      sent[param.name]["index"] = draw.params[i];
    } else {
      sent[param.name]["value"] = param.values[draw.params[i]];
    }
  }
  return sent;
}

TrialCase drawn_case(const Declaration& declaration, const Space& space, const Draw& draw,
                     std::uint64_t seed) {
  const Variant variant = variant_of(space, draw.number);
  TrialCase made{.source = {},
                 .mesh = mesh_of(space, draw),
                 .signature = signature_of(space, draw),
                 .sizes = sizes_of(space, draw),
                 .params = params_of(space, draw),
                 .sent_params = sent_params_of(declaration, space, draw),
                 .hard_fill = variant.hard_fill,
                 .transposed = variant.transposed,
                 .has_drawn_layouts = space.draws_layouts};
  for (const auto& param : declaration.params.items()) {
    if (made.sizes.contains(param.key())) made.params[param.key()] = made.sizes[param.key()];
  }
  Case& source = made.source;
  source.dtype = variant.dtype;
  source.seed = stable_hash(fmt::format("{}:{}", seed, draw.number));
  StepRequest& step = source.steps.emplace_back();
  step.op = declaration.op;
  if (step.op != nullptr) step.params = params_of_op(*step.op, made.params, *made.signature);
  for (const SignedTensor& tensor : made.signature->inputs) {
    TensorRequest& input = source.inputs.emplace_back();
    input.name = input.path = tensor.name;
    input.dim_names = tensor.dim_names();
    Dims& shape = input.shape.emplace();
    for (const SignedDim& dim : tensor.dims)
      shape.push_back(made.sizes.value(dim.size.name, dim.size.fixed));
    input.layout = tensor.layout_on(made.mesh);
    if (tensor.limit) input.dtype = DType::int64;
    apply_declaration(declaration, made.mesh, input);
    step.in.push_back(tensor.name);
  }
  for (const SignedTensor& tensor : made.signature->outputs) {
    TensorRequest& output = source.outputs.emplace_back();
    output.name = output.path = tensor.name;
    output.dim_names = tensor.dim_names();
    step.out.push_back(tensor.name);
  }
  return made;
}

}  // namespace distop
