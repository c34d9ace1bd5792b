#include "search/declaration.hpp"

#include "scenario/read.hpp"

namespace distop {
namespace {

std::optional<Words> keywords_of(const Node& function) {
  const auto keywords = function.find("keywords");
  return keywords ? std::optional(keywords->json().get<Words>()) : std::nullopt;
}

// A framework's own arrays cannot have every layout.
void require_statable(const Declaration& declaration, const SignedTensor& input) {
  const ShardedSignature& signature = *declaration.signature;
  const auto refuse = [&](std::size_t at, const std::string& cause) {
    signature.refuse(at, cause + R"( With framework="torch" a function can take any layout.)",
                     Code::unsupported);
  };
  if (declaration.framework == Framework::jax && !input.partial.empty())
    refuse(input.at, "an array of JAX cannot be a partial sum here.");
  const auto place_of = [&](const std::string& axis) {
    return std::ranges::find(signature.axes, axis);
  };
  for (const SignedDim& dim : input.dims) {
    const bool is_alike = declaration.framework == Framework::jax && dim.split.is_plain();
    if (dim.split.kind != Split::chunk && !is_alike)
      refuse(dim.size.at, fmt::format("{} cuts only in chunks.", name_of(declaration.framework)));
    if (declaration.framework == Framework::dtensor &&
        !std::ranges::is_sorted(dim.axes, {}, place_of)) {
      refuse(dim.size.at, fmt::format("a DTensor is cut in the order of the mesh's axes, [{}].",
                                      join(signature.axes)));
    }
  }
}

class DeclarationReader {
 public:
  DeclarationReader(const Json& arguments, Declaration& declaration)
      : node_(arguments, ""), read_(declaration) {}

  void read() {
    read_.framework =
        static_cast<Framework>(node_.at("framework").choice(words_of(framework_names)));
    read_.mpi = node_.at("comm").choice({"gloo", "mpi"}) == 1;
    if (read_.mpi && read_.has_own_layouts())
      fail(Code::unsupported, "comm", R"("mpi" is for framework="torch".)");
    read_.keywords = keywords_of(node_.at("function"));
    read_.even = node_.at("even").flag();
    read_.uneven = node_.at("uneven").flag();
    if (read_.even && read_.uneven) fail(Code::bad_value, "uneven", "it contradicts even=True.");
    if (read_.framework == Framework::jax) read_.even = !read_.uneven;
    read_.has_assume = node_.find("assume").has_value();
    if (const auto atol = node_.find("atol")) read_.tolerance.atol = atol->non_negative();
    if (const auto rtol = node_.find("rtol")) read_.tolerance.rtol = rtol->non_negative();
    read_reference();
    read_signature_and_cases();
    read_grads();
    read_fills();
    read_sizes();
    read_params();
    read_dtypes();
    require_known_to_assume();
  }

 private:
  void read_reference() {
    const auto reference = node_.find("reference");
    if (!reference && !read_.has_own_layouts()) {
      fail(Code::missing_key, "reference",
           "a function that communicates by itself needs one: a function of the whole tensors, or "
           "the name of an op.");
    }
    if (!reference || reference->json().is_object()) return;
    if (!reference->json().is_string()) reference->refuse("a function, or the name of an op");
    read_.op = &read_op(*reference, node_.at("params"));
  }

  void read_signature_and_cases() {
    if (const auto cases = node_.find("cases")) {
      if (read_.op == nullptr)
        fail(Code::bad_value, "cases", "scenarios need a reference that is the name of their op.");
      read_.cases = cases->json();
    }
    const auto text = node_.find("signature");
    if (!text && read_.cases.is_null()) {
      fail(Code::missing_key, "signature", R"(is missing. It looks like "{}".)",
           "x[b, k/tp], w[n, k/tp] -> y[b, n]");
    }
    if (!text) return;
    read_.signature = read_signature(text->text());
    if (read_.op != nullptr && read_.op->is_collective() && read_.cases.is_null()) {
      fail(Code::unsupported, "reference",
           "{} has no whole tensors. Give it `cases`, or state the layouts before and after and "
           R"(use reference="repartition".)",
           read_.op->name);
    }
    if (!read_.has_own_layouts()) return;
    for (const SignedTensor& input : read_.signature->inputs) require_statable(read_, input);
  }

  // Null if only `cases` name the inputs.
  const SignedTensor* input_named(const std::string& name, const Node& node) const {
    if (!read_.signature) return nullptr;
    Words names;
    for (const SignedTensor& input : read_.signature->inputs) {
      if (input.name == name) return &input;
      names.push_back(input.name);
    }
    fail(Code::unknown_key, node.path(), "the signature has no input {}. {}", name,
         suggestion(name, names));
  }

  void read_grads() {
    for (const auto& [name, node] : node_.at("grads").members()) {
      const SignedTensor* input = input_named(name, node);
      std::optional<SignedTensor>& gradient = read_.grads[name];
      if (node.json() == false) continue;
      if (input == nullptr)
        fail(Code::missing_key, node.path(), "a gradient's layout needs a signature.");
      if (input->limit) fail(Code::bad_value, node.path(), "indices have no gradient.");
      gradient = read_gradient_layout(node.text(), *input, *read_.signature);
    }
  }

  void read_fills() {
    for (const auto& [name, node] : node_.at("fills").members()) {
      input_named(name, node);
      if (node.json().is_object()) {
        read_.filled_by_function.insert(name);
        continue;
      }
      try {
        read_.fills[name] = read_fill(Node(Json{{"fill", node.json()}}, ""), "").value();
      } catch (const Error& error) {
        throw Error(error.code(), node.path(), error.what());
      }
    }
  }

  Words drawn_names() const {
    if (!read_.signature) return {};
    Words names = read_.signature->sizes;
    const Words& axes = read_.signature->axes;
    names.insert(names.end(), axes.begin(), axes.end());
    if (axes.empty() && read_.has_own_layouts()) names.insert(names.end(), {"mesh0", "mesh1"});
    return names;
  }

  void read_lengths(const std::string& name, const Node& node) {
    const bool is_dim = std::ranges::count(read_.signature->sizes, name) > 0;
    std::set<Index> lengths;
    for (const Node& length : node.elements()) lengths.insert(length.integer(is_dim ? 0 : 1));
    if (lengths.empty()) node.refuse("a number, or some numbers");
    read_.sizes[name] = {lengths.begin(), lengths.end()};
  }

  void read_sizes() {
    const Words names = drawn_names();
    for (const auto& [name, node] : node_.at("sizes").members()) {
      if (!read_.cases.is_null())
        fail(Code::bad_value, "sizes", "nothing is drawn, since `cases` are given.");
      if (std::ranges::count(names, name) == 0) {
        fail(Code::unknown_key, node.path(), "{} is neither a size of an input nor a mesh axis. {}",
             name, suggestion(name, names));
      }
      read_lengths(name, node);
    }
  }

  // A param that reaches nobody is a slip of the pen, and would seem to have been tested.
  void read_params() {
    read_.params = node_.at("params").json();
    Words known = drawn_names();
    bool takes_any = false;
    for (const char* key : {"function", "reference", "assume"}) {
      const auto function = node_.find(key);
      if (!function || !function->json().is_object()) continue;
      const std::optional<Words> keywords = keywords_of(*function);
      takes_any |= !keywords;
      if (keywords) known.insert(known.end(), keywords->begin(), keywords->end());
    }
    for (const auto& [name, node] : node_.at("params").members()) {
      if (node.json().empty()) node.refuse("a list with at least one value");
      const bool is_known = takes_any || std::ranges::count(known, name) > 0 ||
                            (read_.op != nullptr && find_param(*read_.op, name) != nullptr);
      if (!is_known) {
        fail(Code::unknown_key, node.path(),
             "neither the function nor its reference has a parameter {}.", name);
      }
      if (std::ranges::count(drawn_names(), name) == 0) continue;
      if (read_.sizes.contains(name))
        fail(Code::bad_value, node.path(), "{} is in `sizes` too. Keep only this one.", name);
      read_lengths(name, node);
    }
  }

  void read_dtypes() {
    const Node dtypes = node_.at("dtypes");
    for (const Node& node : dtypes.elements()) {
      read_.dtypes.push_back(static_cast<DType>(node.choice(words_of(dtype_names))));
    }
    if (read_.dtypes.empty()) dtypes.refuse("a list with at least one dtype");
  }

  void require_known_to_assume() const {
    const auto assume = node_.find("assume");
    if (!assume) return;
    if (!read_.cases.is_null())
      fail(Code::bad_value, "assume", "nothing is drawn, since `cases` are given.");
    const auto required = assume->find("required");
    if (!required) return;
    Words names = drawn_names();
    for (const auto& param : read_.params.items()) names.push_back(param.key());
    for (const Node& name : required->elements()) {
      if (std::ranges::count(names, name.text()) > 0) continue;
      fail(Code::unknown_key, "assume",
           "its parameter {} is no size that is drawn, and no param. {}", name.text(),
           suggestion(name.text(), names));
    }
  }

  Node node_;
  Declaration& read_;
};

}  // namespace

Declaration read_declaration(const Json& arguments, std::string file, std::string name) {
  Declaration declaration;
  declaration.file = std::move(file);
  declaration.name = std::move(name);
  DeclarationReader(arguments, declaration).read();
  return declaration;
}

}  // namespace distop
