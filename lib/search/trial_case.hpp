#pragma once

#include "fuzz/sizes/space.hpp"
#include "plan/plan.hpp"
#include "search/declaration.hpp"

namespace distop {

// One case of a user's function, before its data is made and its outputs are known.
struct TrialCase {
  Case source;
  Mesh mesh;                                  // of ctx; its axes have names
  std::optional<ShardedSignature> signature;  // if it decides the outputs
  Json sizes = Json::object();
  Json params = Json::object();       // as a report shows them
  Json sent_params = Json::object();  // as the workers get them
  std::optional<FillKind> hard_fill;
  bool transposed = false;
  bool has_drawn_layouts = false;
};

TrialCase drawn_case(const Declaration& declaration, const Space& space, const Draw& draw,
                     std::uint64_t seed);

// A param as the workers get it: by its place in the user's list if it has one.
Json sent_params_of(const Declaration& declaration, const Space& space, const Draw& draw);

// Adds what `grads` and `fills` say of an input.
void apply_declaration(const Declaration& declaration, const Mesh& mesh, TensorRequest& input);

}  // namespace distop
