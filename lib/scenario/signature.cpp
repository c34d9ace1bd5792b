#include "scenario/signature.hpp"

#include <charconv>

#include "scenario/printed.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

bool has_word(const Words& words, const std::string& word) {
  return std::ranges::count(words, word) > 0;
}

[[noreturn]] void refuse_at(const std::string& path, std::string text, std::size_t at,
                            const std::string& cause, Code code) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  fail(code, path, "{}\n  {}\n  {:{}}^", cause, text, "", at);
}

class SignatureReader {
 public:
  // It adds the axes that it meets to `signature`.
  SignatureReader(std::string path, const std::string& text, ShardedSignature& signature)
      : path_(std::move(path)), text_(text), signature_(signature) {}

  std::vector<SignedTensor> read_tensors() {
    std::vector<SignedTensor> tensors;
    do {
      tensors.push_back(read_layout(read_tensor_name()));
    } while (take(","));
    return tensors;
  }

  SignedTensor read_layout(SignedTensor tensor) {
    used_.clear();
    expect("[",
           fmt::format("the dimensions of {0}, as in {0}[m, n]; a scalar is {0}[]", tensor.name));
    tensor.has_any_shape = take("...");
    if (tensor.has_any_shape && !is_next("]"))
      refuse(R"(expected "]", since "..." stands for all dimensions.)");
    while (!take("]")) {
      if (std::ssize(tensor.dims) == max_tensor_dims)
        refuse(fmt::format("a tensor has at most {} dimensions.", max_tensor_dims));
      if (is_next("...")) refuse(R"("..." stands for all dimensions, or for none.)");
      tensor.dims.push_back(read_dim());
      if (!take(",") && !is_next("]")) refuse(R"(expected "," or "]".)");
    }
    if (take("{")) {
      do {
        tensor.partial.push_back(read_axis());
      } while (take(","));
      expect("}", R"("," or "}")");
    }
    if (!take("<")) return tensor;
    if (!tensor.partial.empty()) refuse("indices cannot be a partial sum.");
    tensor.limit = read_size();
    return tensor;
  }

  void expect(std::string_view word, const std::string& what) {
    if (!take(word)) refuse("expected " + what + ".");
  }
  void expect_end(const std::string& what) {
    if (next() < text_.size()) refuse("expected " + what + ".");
  }
  [[noreturn]] void refuse(const std::string& cause, std::optional<std::size_t> at = {}) {
    refuse_at(path_, text_, at.value_or(next()), cause, Code::syntax);
  }
  bool is_next(std::string_view word) { return text_.compare(next(), word.size(), word) == 0; }

 private:
  std::size_t next() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_;
  }
  bool take(std::string_view word) {
    if (!is_next(word)) return false;
    at_ += word.size();
    return true;
  }
  std::string read_word(const char* what, bool may_be_number = false) {
    const std::size_t start = next();
    while (is_identifier(std::string_view(text_).substr(at_, 1))) ++at_;
    const std::string word = text_.substr(start, at_ - start);
    if (!is_identifier(word) || (!may_be_number && std::isdigit(word[0]) != 0))
      refuse(fmt::format("expected {}.", what), start);
    return word;
  }

  SignedTensor read_tensor_name() {
    const std::size_t at = next();
    const std::string name = read_word("a tensor's name");
    if (has_word(tensors_, name))
      refuse(fmt::format("there is already a tensor named {}.", name), at);
    for (const std::string& other : tensors_) {
      if (other != "d" + name && name != "d" + other) continue;
      const std::string& shorter = name.size() < other.size() ? name : other;
      refuse(fmt::format("d{0} is the name of the gradient of {0}. Rename one.", shorter), at);
    }
    tensors_.push_back(name);
    return {.name = name, .at = at};
  }

  SignedSize read_size() {
    SignedSize size{.name = "", .fixed = 0, .at = next()};
    const std::string word = read_word("a size: a name or a number", /*may_be_number=*/true);
    if (std::isdigit(word[0]) == 0) {
      if (has_word(signature_.axes, word))
        refuse(fmt::format("{} is a mesh axis, so it cannot be a size too.", word), size.at);
      sizes_.push_back(word);
      size.name = word;
      return size;
    }
    const char* end = word.data() + word.size();
    const auto [stop, failure] = std::from_chars(word.data(), end, size.fixed);
    if (stop != end || failure != std::errc())
      refuse("expected a size: a name or a number.", size.at);
    return size;
  }

  std::string read_axis() {
    const std::size_t at = next();
    const std::string axis = read_word("the name of a mesh axis");
    if (has_word(sizes_, axis) || has_word(signature_.sizes, axis))
      refuse(fmt::format("{} is a size, so it cannot be a mesh axis too.", axis), at);
    if (has_word(used_, axis))
      refuse(fmt::format("the mesh axis {} is used twice in one tensor.", axis), at);
    used_.push_back(axis);
    if (has_word(signature_.axes, axis)) return axis;
    if (std::ssize(signature_.axes) == max_tensor_dims)
      refuse(fmt::format("a mesh has at most {} axes.", max_tensor_dims), at);
    signature_.axes.push_back(axis);
    return axis;
  }

  Split read_split_name() {
    const std::size_t start = next();
    read_word("a split");
    if (take("(")) at_ = std::min(text_.find(')', at_), text_.size() - 1) + 1;
    try {
      return read_split(
          Node(Json(text_.substr(start, text_.find_last_not_of(' ', at_ - 1) + 1 - start)), ""));
    } catch (const Error&) {
      refuse("expected a split: chunk, balanced, zigzag, cyclic(n) or strided(n).", start);
    }
  }

  SignedDim read_dim() {
    SignedDim dim{read_size()};
    bool has_split = false;
    while (take("/")) {
      dim.axes.push_back(read_axis());
      if (has_split || !take(":")) continue;
      dim.split = read_split_name();
      has_split = true;
    }
    if (text_.find_first_of("+-*", next()) == at_ && !is_next("->"))
      refuse("a size is one name or number. One that only outputs have comes from the reference.");
    return dim;
  }

  std::string path_;
  const std::string& text_;
  ShardedSignature& signature_;
  std::size_t at_ = 0;
  Words tensors_;
  Words sizes_;
  Words used_;  // the axes of the current tensor
};

}  // namespace

Words SignedTensor::dim_names() const {
  Words names;
  for (const SignedDim& dim : dims) names.push_back(dim.size.text());
  return names;
}

SignedTensor SignedTensor::fitted_to(const Dims& shape) const {
  SignedTensor fitted = *this;
  if (!std::exchange(fitted.has_any_shape, false)) return fitted;
  for (const Index length : shape) fitted.dims.push_back({{.name = "", .fixed = length, .at = at}});
  return fitted;
}

LayoutRequest SignedTensor::layout_on(const Mesh& mesh) const {
  LayoutRequest request;
  request.path = name;
  request.key = "dims_mapping";
  request.mesh = mesh;
  request.plain_split = {Split::chunk};
  request.allow_empty = true;
  auto& axes_by_dim = request.axes_by_dim.emplace();
  auto& split_by_dim = request.split_by_dim.emplace();
  for (const SignedDim& dim : dims) {
    Dims& axes = axes_by_dim.emplace_back();
    for (const std::string& axis : dim.axes) axes.push_back(axis_named(mesh, axis, name));
    split_by_dim.push_back(dim.split == request.plain_split ? std::nullopt
                                                            : std::optional(dim.split));
  }
  for (int axis = 0; axis < std::ssize(mesh.names()); ++axis) {
    if (has_word(partial, mesh.names()[axis])) request.partial.push_back(axis);
  }
  return request;
}

void ShardedSignature::refuse(std::size_t at, const std::string& cause, Code code) const {
  refuse_at("signature", text, at, cause, code);
}

ShardedSignature read_signature(const std::string& text) {
  ShardedSignature signature;
  signature.text = text;
  SignatureReader reader("signature", text, signature);
  signature.inputs = reader.read_tensors();
  reader.expect("->", R"("," and another input, or "->" and the outputs)");
  signature.outputs = reader.read_tensors();
  reader.expect_end(R"("," and another output, or the end)");
  const auto add = [&](const SignedSize& size) {
    if (!size.name.empty() && !has_word(signature.sizes, size.name))
      signature.sizes.push_back(size.name);
  };
  for (const SignedTensor& input : signature.inputs) {
    if (input.has_any_shape)
      reader.refuse(R"(an input needs sizes to draw, so "..." is for outputs only.)", input.at);
    for (const SignedDim& dim : input.dims) add(dim.size);
    if (input.limit) add(*input.limit);
  }
  return signature;
}

SignedTensor read_gradient_layout(const std::string& text, const SignedTensor& input,
                                  ShardedSignature& signature) {
  SignatureReader reader("grads." + input.name, text, signature);
  SignedTensor gradient = reader.read_layout({.name = "d" + input.name});
  reader.expect_end("the end");
  if (gradient.dim_names() == input.dim_names() && !gradient.limit && !gradient.has_any_shape)
    return gradient;
  const auto [own, theirs] = std::ranges::mismatch(
      gradient.dims, input.dims,
      [](const SignedDim& a, const SignedDim& b) { return a.size.text() == b.size.text(); });
  reader.refuse(
      fmt::format("a gradient has the dimensions of its tensor, [{}].", join(input.dim_names())),
      own == gradient.dims.end() ? text.find(']') : own->size.at);
}

}  // namespace distop
