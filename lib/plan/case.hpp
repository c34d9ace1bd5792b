#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/error.hpp"
#include "core/params.hpp"
#include "core/text.hpp"
#include "data/fill.hpp"
#include "layout/request.hpp"

// A case as plain values: what the scenario says, with nothing inferred yet.
namespace distop {

struct OpInfo;

struct TensorRequest {
  std::string name;
  std::string path;
  std::optional<Dims> shape;
  std::optional<Dims> local_shape;
  std::optional<LayoutRequest> layout;
  std::optional<DType> dtype;
  std::optional<LayoutRequest> grad;
  std::optional<DType> grad_dtype;
  std::optional<Fill> fill;
  // Why its file gave none. That matters only if a shape is needed.
  std::optional<Error> why_no_shape;
  bool requires_grad = true;
  Words dim_names;  // if a signature gives them
};

struct StepRequest {
  const OpInfo* op = nullptr;
  std::string path;  // "" or "steps[2]."
  std::string name;  // if the scenario gives one
  Params params;
  std::optional<LayoutRequest> work;
  Words in;
  Words out;
};

struct Tolerance {
  std::optional<double> atol;
  std::optional<double> rtol;
  std::optional<double> adjoint;

  // For allclose.
  bool is_stated() const { return atol || rtol; }
  // Only the derived bounds know what float32 arithmetic may lose. A stated number may demand more.
  bool needs_float64() const { return is_stated() || adjoint; }
};

// A one-op case is a chain of one step, with every operand of the op listed.
struct Case {
  bool chain = false;
  std::shared_ptr<const OpInfo> own_op;  // if its step is a user's function
  std::vector<StepRequest> steps;
  std::vector<TensorRequest> inputs;
  std::vector<TensorRequest> outputs;
  std::vector<TensorRequest> pinned;
  DType dtype = DType::float32;  // of the inputs that state none
  bool backward = true;
  std::uint64_t seed = 0;
  Tolerance tolerance;
  Words warnings;  // of what was read as valid, but may have been meant otherwise
};

}  // namespace distop
