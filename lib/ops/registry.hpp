#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "ops/lower.hpp"
#include "ops/op.hpp"

namespace distop {

// The parser, `distop ops`, the schema and the fuzzer all read this description.
struct ParamInfo {
  enum class Kind {
    flag,
    integer,
    real,
    axis,
    axes,      // one or a list
    integers,  // one, or one per dimension
    reals,
    widths,   // [before, after] per dimension
    padding,  // integers or widths, or one of `choices`
    choice,
  };

  std::string name;
  Kind kind;
  std::string fallback;  // the default as JSON; empty for none
  std::string help;
  double least = 0;
  Words choices = {};
};

struct Signature {
  Words inputs;
  Words outputs = {"y"};
};

struct OpInfo {
  std::string name;
  std::string summary;
  std::vector<ParamInfo> params;
  // The operands' names; `given` is how many inputs the scenario lists.
  std::function<Signature(const Params&, Index given)> signature;
  // Absent for the collectives, whose operands have no global shape.
  std::function<Op(const OpRequest&)> describe;
  std::string example;  // the rest of a case that runs, as JSON members
  bool takes_integers = false;
  std::function<Backward(const Site&)> lower = lower_described;

  bool is_collective() const { return !describe; }
};

inline auto always(Words inputs, Words outputs = {"y"}) {
  return [signature = Signature{std::move(inputs), std::move(outputs)}](const Params&, Index) {
    return signature;
  };
}

const std::deque<OpInfo>& all_ops();
const OpInfo* find_op(std::string_view name);
// For plugins. Call it before any case is read.
void register_op(OpInfo op);

}  // namespace distop
