#pragma once

#include <map>

#include "check/subject/block_map.hpp"
#include "check/subject/subject.hpp"

// The values that a case starts from, and how a subject is given them.
namespace distop {

// A tensor or a gradient.
struct NamedValue {
  const Tensor* tensor;
  ValueId value;
  std::string name;

  FillGenerator generator(const Plan& plan) const {
    return {tensor->fill, plan.values[value].dtype, plan.source->seed, name};
  }
  BlockMap map(const Plan& plan) const { return {plan, value, tensor->rankwise()}; }
};

// The inputs, in their order, and then the gradients that are sent into the outputs.
std::vector<NamedValue> givens_of(const Plan& plan);

// Flat, as a BlockMap lays them out.
using WholeTensors = std::map<ValueId, Array>;

// From its fill, its values or its file.
Array whole_of(const Plan& plan, const NamedValue& given);
// The givens that depend on more than their indices, so that no process can make its own part.
WholeTensors load_wholes(const Plan& plan);

// All judges call these three. Only the first judge has the `loaded` ones.
void give(LiveSubject& subject, const NamedValue& given, const WholeTensors& loaded);
// Each judge fills the blocks of its own ranks, and does not communicate.
void give_fill(LiveSubject& subject, ValueId value, const BlockMap& map,
               const FillGenerator& generator);
// `splitter` makes the summands of a partial tensor.
void give_totals(LiveSubject& subject, const NamedValue& given, const reference::Reader& totals,
                 const FillGenerator& splitter);

}  // namespace distop
