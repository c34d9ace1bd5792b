#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "plan/lower.hpp"
#include "plan/op.hpp"

// What is known of an op before any case. The parser, `distop ops`, the schema, the fuzzer and the
// judge read this, and none of them compares an op's name.
namespace distop {

enum class ParamKind {
  flag,
  integer,
  real,
  axis,
  axes,       // one or a list
  mesh_axes,  // the same, by number or by name
  integers,   // one, or one per dimension
  reals,
  lengths,  // a list, however long
  widths,   // [before, after] per dimension
  padding,  // integers or widths, or one of `choices`
  choice,
  choices,  // one, or one per dimension
  text,
};

struct ParamInfo {
  std::string name;
  ParamKind kind;
  std::string fallback = {};  // the default as JSON; empty for none
  std::string help;
  double least = 0;
  Words choices = {};
};

// What an op's inputs after the first are. A chain makes weights and a target that a step leaves
// out.
enum class Rest { operands, weights, target };

struct Signature {
  Words inputs;
  Words outputs = {"y"};
  std::string optional_input = {};  // one more, which is there only if the scenario lists it
  Rest rest = Rest::operands;
};

// A case that the fuzzer is drawing. It draws parameters from their descriptions and shapes by
// chance, until the planner takes them. An op whose cases rarely fit so states its own here.
struct Drawing {
  std::function<Index(Index least, Index most)> between;
  std::function<Index()> extent;
  // One for each input. The first is drawn already, and within a chain it stays as it is.
  std::vector<Dims> shapes;
  std::map<std::string, std::string> params = {};  // as JSON; empty to leave one out

  bool chance(int percent) const { return between(0, 99) < percent; }
};

// What an op makes of a -inf in an input.
enum class Masks {
  spoil,  // NaN, or nothing that can be checked
  stay,   // -inf in the same places
  vanish  // finite results, unless a whole row is masked
};

// The dtypes in which an op computes.
enum class Takes {
  floats,
  numbers,  // integers too, since it only adds
  anything  // bool too, since it only moves data
};

struct OpInfo {
  std::string name;
  Words aliases = {};  // in lower case, and without _
  std::string summary;
  std::vector<ParamInfo> params = {};
  // For parameters of other libraries that it lacks: what to do instead.
  std::map<std::string, std::string> advice = {};
  // The operands' names; `given` is how many inputs the scenario lists.
  std::function<Signature(const Params&, Index given)> signature;
  // Absent for the collectives, whose operands have no global shape.
  std::function<Op(const OpRequest&)> describe = nullptr;
  std::function<Backward(const StepContext&)> lower = lower_described;
  std::string example;  // the rest of a case that runs, as JSON members

  Takes takes = Takes::floats;
  Masks masks = Masks::spoil;
  // A matrix product or a convolution: a library forms its sums, perhaps on tensor cores.
  bool multiplies = false;
  // It has such products among other work, so TF32 may reach it too.
  bool has_products = false;
  // It reads a shifted range of its inputs, which is no halo, and may skip elements on purpose.
  bool only_shifts = false;
  // It depends on where in the whole tensor an element lies, though no rank reads another's.
  bool reads_positions = false;
  // Its own kernels, undivided, are its reference. No built-in op may be judged so.
  bool from_plugin = false;
  // Release 1 lacked it, so a plugin's op may already have its name, and then takes its place.
  bool yields_to_plugins = false;
  bool shadows_built_in = false;

  // For each given parameter that does nothing to short inputs: whether it acts on these shapes.
  std::function<std::map<std::string, bool>(const Params&, const std::vector<Dims>&)> effects =
      nullptr;

  std::function<void(Drawing&)> draw = nullptr;
  // For ops with halos and layouts of their own: their weight in a quarter of the fuzzer's cases.
  int extra_draws = 0;

  bool is_collective() const { return !describe; }
};

// The signature of a step that has `given` inputs.
inline Signature signature_of(const OpInfo& op, const Params& params, Index given) {
  Signature signature = op.signature(params, given);
  if (!signature.optional_input.empty() && given > std::ssize(signature.inputs))
    signature.inputs.push_back(signature.optional_input);
  return signature;
}

inline Signature with_weights(Words inputs) {
  return {.inputs = std::move(inputs), .rest = Rest::weights};
}

inline auto always_as(Signature signature) {
  return [signature = std::move(signature)](const Params&, Index) { return signature; };
}

inline auto always(Words inputs, Words outputs = {"y"}) {
  return always_as({std::move(inputs), std::move(outputs)});
}

}  // namespace distop
