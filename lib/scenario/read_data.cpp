#include <filesystem>

#include "scenario/read.hpp"

namespace distop {
namespace {

double read_element(const Node& node) {
  if (node.json().is_boolean()) return node.flag() ? 1 : 0;
  // float64 would round it without a word.
  if (node.json().is_number_integer() && std::abs(node.real()) >= largest_exact_integer)
    node.refuse("a number that lies below 2^53 if it is written as a whole one");
  return node.real();
}

void append_values(const Node& node, int depth, Array& array) {
  if (depth == array.shape.size()) return array.values.push_back(read_element(node));
  if (!node.json().is_array() || std::ssize(node.json()) != array.shape[depth])
    node.refuse(fmt::format("a list of {}, as the first at its depth is", array.shape[depth]));
  for (const Node& element : node.elements()) append_values(element, depth + 1, array);
}

Array read_values(const Node& node) {
  Array array;
  for (const Json* level = &node.json(); level->is_array(); level = &level->front()) {
    if (array.shape.size() == Dims::capacity)
      fail(Code::too_large, node.path(), "the limit is {} dimensions.", max_tensor_dims);
    array.shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  append_values(node, 0, array);
  return array;
}

}  // namespace

std::optional<Fill> read_fill(const Node& tensor, const std::string& folder) {
  const auto fill = tensor.find("fill");
  const auto file = tensor.find("file");
  const auto values = tensor.find("values");
  if (int{fill.has_value()} + int{file.has_value()} + int{values.has_value()} > 1) {
    fail(Code::bad_value, tensor.path_of(fill ? "fill" : "file"),
         R"(give only one of "fill", "file" and "values".)");
  }
  if (file)
    return Fill{.kind = FillKind::file, .file = std::filesystem::path(folder) / file->text()};
  if (values)
    return Fill{.kind = FillKind::values, .values = std::make_shared<Array>(read_values(*values))};
  if (!fill) return std::nullopt;
  if (fill->json().is_boolean()) return Fill{FillKind::number, fill->flag() ? 1.0 : 0.0};
  const std::string word = fill->json().is_string() ? lower_case(fill->text()) : "";
  if (fill->json().is_number() || word == "inf" || word == "-inf" || word == "nan")
    return Fill{FillKind::number, fill->real()};
  return Fill{static_cast<FillKind>(fill->choice(words_of(fill_names)))};
}

std::optional<DType> read_dtype(const Node& object) {
  const auto dtype = object.find("dtype");
  if (!dtype) return std::nullopt;
  return static_cast<DType>(dtype->choice(words_of(dtype_names)));
}

}  // namespace distop
