#include "search/stated_cases.hpp"

#include <filesystem>

#include "scenario/marks.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

// A path counts from the subject's file, or else from the current folder.
std::vector<Document> documents_of(const Declaration& declaration) {
  const std::filesystem::path folder = std::filesystem::path(declaration.file).parent_path();
  std::vector<Document> documents;
  for (const Node& node : Node(declaration.cases, "cases").elements()) {
    if (node.json().is_object()) {
      Json json = node.json();
      if (!json.contains("cases") && !json.contains("name")) json["name"] = node.path();
      documents.push_back({declaration.file, to_text(json), {}});
      continue;
    }
    std::string path = folder / node.text();
    if (!std::filesystem::exists(path) && std::filesystem::exists(node.text())) path = node.text();
    for (Document& document : read_documents({path})) documents.push_back(std::move(document));
  }
  return documents;
}

// The case once for each of the declared dtypes and params that it leaves open.
std::vector<Json> variants_of(const Declaration& declaration, Json json) {
  if (!json.contains("op")) json["op"] = declaration.op->name;
  std::vector<Json> all{std::move(json)};
  const auto vary = [&](const std::string& path, const Json& values) {
    std::vector<Json> more;
    for (const Json& base : all) {
      for (const Json& value : values) set_path(more.emplace_back(base), path, value);
    }
    all = std::move(more);
  };
  for (const auto& param : declaration.params.items()) {
    if (!all[0].value("params", Json()).contains(param.key()))
      vary("params." + param.key(), param.value());
  }
  Json dtypes = Json::array();
  for (const DType dtype : declaration.dtypes) dtypes.push_back(name_of(dtype));
  if (!all[0].contains("dtype")) vary("dtype", dtypes);
  return all;
}

// A function that names a parameter of the op gets its value in any spelling, or its default.
Json keywords_for(const Declaration& declaration, const Json& stated) {
  Json keywords = stated;
  for (const std::string& keyword : declaration.keywords.value_or(Words())) {
    const ParamInfo* info = find_param(*declaration.op, keyword);
    if (info == nullptr) continue;
    if (!info->fallback.empty()) keywords[keyword] = Json::parse(info->fallback);
    for (const auto& param : stated.items()) {
      if (find_param(*declaration.op, param.key()) == info) keywords[keyword] = param.value();
    }
  }
  return keywords;
}

// The case's own mesh or that of its first tensor on all ranks, and else those in a row.
Mesh mesh_of_case(const Json& json, const Plan& plan) {
  if (const auto stated = Node(json, "").find("mesh")) {
    Mesh mesh = read_mesh(*stated, {});
    const bool is_collective = plan.tensors[0].rankwise();
    if (is_collective && plan.world_size == 1 && mesh.size() > 1) {
      fail(Code::bad_value, "mesh",
           "the collective would run on one rank. Name the mesh's axes, or give its input a "
           "`partition`.");
    }
    if (is_collective ? mesh.size() == plan.world_size : mesh.size() >= plan.world_size)
      return mesh;
  }
  for (const Tensor& tensor : plan.tensors) {
    const Mesh& mesh = tensor.grid ? *tensor.grid : tensor.layout->mesh;
    if (mesh.size() == plan.world_size && !mesh.shape().empty() && mesh == Mesh(mesh.shape()))
      return mesh;
  }
  return Mesh({plan.world_size});
}

// An axis without a name gets that of the signature's axis which cuts the same dimension. One that
// only the signature has is added, with length 1.
Mesh named_mesh(const Mesh& mesh, const Plan& plan,
                const std::optional<ShardedSignature>& signature) {
  Words names = mesh.names();
  Dims shape = mesh.shape();
  names.resize(shape.size());
  const auto lacks = [&](const std::string& name) { return std::ranges::count(names, name) == 0; };
  const auto name_axes = [&](const SignedTensor& stated, const Layout& layout) {
    if (layout.mesh != mesh || std::ssize(stated.dims) != layout.shape.size()) return;
    for (int d = 0; d < layout.shape.size(); ++d) {
      const Dims& axes = layout.cuts[d].axes;
      for (int i = 0; i < std::min<Index>(axes.size(), std::ssize(stated.dims[d].axes)); ++i) {
        const std::string& name = stated.dims[d].axes[i];
        if (names[axes[i]].empty() && lacks(name)) names[axes[i]] = name;
      }
    }
  };
  if (signature) {
    for (std::size_t i = 0; i < signature->inputs.size(); ++i)
      name_axes(signature->inputs[i], *plan.tensors[i].layout);
    for (const std::string& axis : signature->axes) {
      if (!lacks(axis)) continue;
      const auto unnamed = std::ranges::find(names, "");
      if (unnamed != names.end() && mesh.shape().size() == std::ssize(signature->axes)) {
        *unnamed = axis;
      } else if (shape.size() < max_tensor_dims) {
        names.push_back(axis);
        shape.push_back(1);
      }
    }
  }
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (names[axis].empty()) names[axis] = fmt::format("mesh{}", axis);
  }
  Mesh named(shape);
  named.set_names(names);
  return named;
}

// The signature gives the tensors their names, and a layout to each that the case leaves open.
void apply_signature(const ShardedSignature& signature, const Plan& plan, TrialCase& made) {
  const auto apply = [&](const std::vector<SignedTensor>& stated, const std::vector<Use>& uses,
                         std::vector<TensorRequest>& requests, Words& names) {
    for (std::size_t i = 0; i < stated.size(); ++i) {
      const Tensor& tensor = plan.tensors[uses[i].tensor];
      names[i] = requests[i].name = stated[i].name;
      if (tensor.rankwise()) continue;
      const SignedTensor fitted = stated[i].fitted_to(*tensor.shape);
      if (std::ssize(fitted.dims) != tensor.shape->size()) {
        signature.refuse(
            stated[i].at,
            fmt::format("here {} has shape {}.", stated[i].name, to_text(*tensor.shape)),
            Code::ndim_mismatch);
      }
      requests[i].dim_names = fitted.dim_names();
      if (!requests[i].layout) requests[i].layout = fitted.layout_on(made.mesh);
    }
  };
  Case& source = made.source;
  apply(signature.inputs, plan.steps[0].inputs, source.inputs, source.steps[0].in);
  apply(signature.outputs, plan.steps[0].outputs, source.outputs, source.steps[0].out);
}

TrialCase trial_of(const Declaration& declaration, Json json, const std::string& folder,
                   std::uint64_t seed) {
  const Json params = json.value("params", Json::object());
  for (const auto& param : declaration.params.items()) {
    if (find_param(*declaration.op, param.key()) == nullptr) json["params"].erase(param.key());
  }
  const Case source = read_case(json, folder, seed);
  const Plan plan = make_plan(source);
  const std::optional<ShardedSignature>& signature = declaration.signature;
  if (signature && (signature->inputs.size() != source.inputs.size() ||
                    signature->outputs.size() != source.outputs.size())) {
    signature->refuse(0, fmt::format("the case has the inputs {} and the outputs {}.",
                                     join(source.steps[0].in), join(source.steps[0].out)));
  }
  TrialCase made;
  made.source = source;
  made.mesh = named_mesh(mesh_of_case(json, plan), plan, signature);
  made.params = params;
  const Json keywords = keywords_for(declaration, params);
  for (const auto& keyword : keywords.items())
    made.sent_params[keyword.key()]["value"] = keyword.value();
  for (int axis = 0; axis < made.mesh.shape().size(); ++axis)
    made.sizes[made.mesh.names()[axis]] = made.mesh.shape()[axis];
  if (signature) apply_signature(*signature, plan, made);
  for (TensorRequest& input : made.source.inputs) apply_declaration(declaration, made.mesh, input);
  return made;
}

bool is_of_op(const Json& json, const OpInfo& op) {
  const Node node(json, "");
  if (node.find("steps")) return false;
  return !node.find("op") || &read_op(node.at("op"), node.find("params")) == &op;
}

Index elements_of(const StatedCase& stated) {
  Index elements = 0;
  if (!stated.trial) return elements;
  for (const TensorRequest& input : stated.trial->source.inputs)
    elements += volume(input.shape.value_or(input.local_shape.value_or(Dims())));
  return elements;
}

}  // namespace

std::vector<StatedCase> stated_cases(const Declaration& declaration, std::uint64_t seed) {
  Catalogue catalogue(documents_of(declaration), {});
  std::vector<StatedCase> all;
  for (const Index index : catalogue.in_order()) {
    const Entry entry = catalogue.entry(index);
    try {
      if (entry.error) throw Error(*entry.error);
      if (const Marks marks = read_marks(entry.json); !(marks.skip + marks.xfail).empty()) {
        all.push_back({entry.name, {}, "the scenario has skip or xfail"});
        continue;
      }
      if (!is_of_op(entry.json, *declaration.op)) {
        all.push_back({entry.name, {}, "the scenario is of another op"});
        continue;
      }
      for (const Json& json : variants_of(declaration, entry.json))
        all.push_back({entry.name, trial_of(declaration, json, entry.folder(), seed), ""});
    } catch (const Error& error) {
      const bool is_foreseen = entry.json.contains(Json::json_pointer("/expect/error"));
      if (!is_foreseen && (entry.error || !catalogue.may_skip(index, error))) {
        fail(error.code(), "cases", "{}case \"{}\": {}",
             entry.file == declaration.file ? "" : entry.file + ": ", entry.name,
             error.with_path());
      }
      all.push_back({entry.name, {}, "the scenario is not valid"});
    }
  }
  std::ranges::stable_sort(all, {}, elements_of);
  return all;
}

}  // namespace distop
