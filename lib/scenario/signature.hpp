#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "layout/request.hpp"

// The signature of a user's sharded function, such as "x[b, k/tp], w[n, k/tp] -> y[b, n]{tp}".
namespace distop {

// A name, or else a fixed length.
struct SignedSize {
  std::string name;
  Index fixed = 0;
  std::size_t at = 0;  // where the signature has it

  std::string text() const { return name.empty() ? std::to_string(fixed) : name; }
};

struct SignedDim {
  SignedSize size;
  Words axes = {};  // that cut it, in order
  Split split = {Split::chunk};
};

struct SignedTensor {
  std::string name;
  std::size_t at = 0;
  std::vector<SignedDim> dims = {};
  Words partial = {};
  std::optional<SignedSize> limit = {};  // if it holds indices
  bool has_any_shape = false;            // as y[...], whose dimensions the reference tells

  Words dim_names() const;
  // The same, if it has dimensions of its own. Otherwise it gets these, uncut.
  SignedTensor fitted_to(const Dims& shape) const;
  // The mesh must have its axes.
  LayoutRequest layout_on(const Mesh& mesh) const;
};

struct ShardedSignature {
  std::string text;
  std::vector<SignedTensor> inputs;
  std::vector<SignedTensor> outputs;
  Words axes;   // these two in order of first mention
  Words sizes;  // those of the inputs

  // Fails with the cause, the signature, and a caret under its character `at`.
  [[noreturn]] void refuse(std::size_t at, const std::string& cause,
                           Code code = Code::bad_value) const;
};

ShardedSignature read_signature(const std::string& text);
// The layout of an input's gradient, such as "[n, k]{dp}". Further axes are added to `signature`.
SignedTensor read_gradient_layout(const std::string& text, const SignedTensor& input,
                                  ShardedSignature& signature);

}  // namespace distop
