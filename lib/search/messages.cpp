#include "search/messages.hpp"

#include "fuzz/dice.hpp"

namespace distop {
namespace {

Json input_json(const Tensor& input) {
  Json mapping = Json::array();
  for (const Cut& cut : input.layout->cuts) mapping.push_back(list_of(cut.axes));
  return {{"name", input.name},
          {"shape", input.shape ? list_of(*input.shape) : Json()},
          {"dtype", name_of(input.dtype)},
          {"gradient", input.differentiable},
          {"dims", input.request->dim_names},
          {"layout", {{"dims_mapping", mapping}, {"partial", list_of(input.layout->partial)}}}};
}

// Null if it has a size that only the reference can tell.
Json stated_shape(const SignedTensor& output, const Json& sizes) {
  if (output.has_any_shape) return {};
  Json shape = Json::array();
  for (const SignedDim& dim : output.dims) {
    if (!dim.size.name.empty() && !sizes.contains(dim.size.name)) return {};
    shape.push_back(sizes.value(dim.size.name, dim.size.fixed));
  }
  return shape;
}

}  // namespace

Returned read_returned(Packet& message, const Json& block) {
  if (block.contains("instead")) return {.values = {}, .dtype = "", .instead = block["instead"]};
  return {.values = message.take(block["values"]), .dtype = block["dtype"], .instead = ""};
}

DType dtype_for(const std::string& dtype, const std::string& tensor) {
  const auto* const known = std::ranges::find(dtype_names, dtype);
  if (known != dtype_names.end()) return static_cast<DType>(known - dtype_names.begin());
  if (dtype.starts_with("int") || dtype.starts_with("uint")) return DType::int64;
  fail(Code::unsupported, tensor, "{} cannot be judged. Convert it to one of {}.", dtype,
       join(words_of(dtype_names)));
}

Json subject_json(const Declaration& declaration) {
  return {{"file", declaration.file},
          {"name", declaration.name},
          {"framework", name_of(declaration.framework)},
          {"mpi", declaration.mpi}};
}

Json case_json(const Declaration& declaration, const SearchOptions& options, const TrialCase& trial,
               const Plan& plan) {
  Json json = subject_json(declaration);
  json["device"] = options.cuda ? "cuda" : "cpu";
  json["tf32"] = options.tf32;
  json["transposed"] = trial.transposed;
  json["params"] = trial.sent_params;
  json["mesh"] = {{"names", trial.mesh.names()}, {"shape", list_of(trial.mesh.shape())}};
  for (const Use& use : plan.steps[0].inputs)
    json["inputs"].push_back(input_json(plan.tensors[use.tensor]));
  const std::vector<Use>& planned = plan.steps[0].outputs;
  for (std::size_t i = 0; i < trial.source.outputs.size(); ++i) {
    const TensorRequest& output = trial.source.outputs[i];
    Json shape;
    if (planned.empty()) {
      shape = stated_shape(trial.signature->outputs[i], trial.sizes);
    } else if (const std::optional<Dims>& known = plan.tensors[planned[i].tensor].shape) {
      shape = list_of(*known);
    }
    json["outputs"].push_back(
        {{"name", output.name}, {"shape", shape}, {"dims", output.dim_names}});
  }
  return json;
}

Json undivided(Json case_json) {
  for (Json& length : case_json["mesh"]["shape"]) length = 1;
  Json held = Json::object();
  for (const char* key : {"inputs", "outputs"}) {
    for (const Json& tensor : case_json[key]) {
      Json& dims = held[tensor["name"].get<std::string>()] = Json::array();
      for (const Json& length : tensor["shape"])
        dims.push_back(Json::array({Json::array({0, length})}));
    }
  }
  case_json["held"] = std::move(held);
  return case_json;
}

Json held_json(const Plan& plan, Index rank) {
  Json held = Json::object();
  for (const Tensor& tensor : plan.tensors) {
    const Layout& layout = *tensor.layout;
    Json& dims = held[tensor.name] = Json(layout.shape.size(), Json::array());
    const std::optional<Index> position = layout.mesh.position_of(rank);
    if (!position) continue;
    const Block block = layout.held_at(*position);
    for (int d = 0; d < layout.shape.size(); ++d)
      block.span(d).for_each_range([&](Range range) {
        dims[d].push_back({range.start, range.stop});
      });
  }
  return held;
}

}  // namespace distop
