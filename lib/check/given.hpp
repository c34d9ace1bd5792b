#pragma once

#include <map>

#include "check/placed.hpp"

namespace distop {

// A value that a case starts from: an input, or the gradient sent into an output.
struct Given {
  const Tensor* tensor;
  ValueId value;
  std::string name;

  Source source(const Plan& plan) const {
    return {tensor->fill, plan.source->dtype, plan.source->seed, name};
  }
  Placed placed(const Plan& plan) const { return {plan, value, tensor->rankwise()}; }
};

std::vector<Given> givens_of(const Plan& plan);

using Wholes = std::map<ValueId, Array>;

// From its fill or its file.
Array whole_of(const Plan& plan, const Given& given);

// Each process fills its own blocks. It does not communicate.
void fill_blocks(Executor& executor, ValueId value, const Placed& placed, const Source& source);

// All processes call it. Only the root's `whole` is read.
void scatter_whole(Executor& executor, const Given& given, const Array& whole);

// All processes call these too. `wholes` has, on the root, the givens that no Source can make.
void load_given(Executor& executor, const Given& given, const Wholes& wholes);
void load_zeros(Executor& executor, const Given& given);

}  // namespace distop
