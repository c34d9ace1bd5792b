#pragma once

#include <map>
#include <set>

#include "plan/op_info.hpp"
#include "scenario/json.hpp"
#include "scenario/signature.hpp"

namespace distop {

enum class Framework { torch, dtensor, jax };

constexpr std::array<std::string_view, 3> framework_names = {"torch", "dtensor", "jax"};

constexpr std::string_view name_of(Framework framework) {
  return framework_names[static_cast<int>(framework)];
}

// What a call of distop.sharded says.
struct Declaration {
  std::string file;  // its absolute path
  std::string name;
  Framework framework = Framework::torch;
  bool mpi = false;
  std::optional<ShardedSignature> signature;  // only `cases` can do without
  std::optional<Words> keywords;              // of the function; none if it takes any
  const OpInfo* op = nullptr;                 // if the reference is one of distop's
  std::map<std::string, std::vector<Index>> sizes;
  bool even = false;
  bool uneven = false;  // JAX gets such cuts too
  bool has_assume = false;
  Json params = Json::object();                              // a list for each
  std::map<std::string, std::optional<SignedTensor>> grads;  // none for no gradient
  std::map<std::string, Fill> fills;
  std::set<std::string> filled_by_function;
  std::vector<DType> dtypes;
  Tolerance tolerance;
  Json cases;  // null, or a list of paths and cases

  // Whether results are judged in the layout in which they come.
  bool has_own_layouts() const { return framework != Framework::torch; }
};

// `arguments` is what apps/python/distop/_declarations.py makes.
Declaration read_declaration(const Json& arguments, std::string file, std::string name);

}  // namespace distop
