#pragma once

#include "ops/registry.hpp"
#include "scenario/json.hpp"

// From JSON to the plain values of a case.
namespace distop {

// `folder` is what `file` paths count from, and `seed` the one to use if the case has none.
Case read_case(const Json& json, const std::string& folder, std::uint64_t seed);

// An input that states no shape takes that of its `file`. `source` is what was read from `json`.
bool names_file_without_shape(const Json& json);
void state_shapes_of_files(Json& json, const Case& source);

// By its name or a common spelling of it. `params` tells DistDL's transpose from PyTorch's.
const OpInfo& read_op(const Node& name, const std::optional<Node>& params = {});
Words other_spellings(const ParamInfo& param);
// By any of its spellings; null if the op has no such parameter.
const ParamInfo* find_param(const OpInfo& op, const std::string& key);
// Those of `shared` count where `params` lacks them.
Params read_params(const OpInfo& op, const std::optional<Node>& params,
                   const std::optional<Node>& shared = {});

Mesh read_mesh(const Node& grid, const std::optional<Node>& ranks);
// `path` is where the scenario uses the name.
Index axis_named(const Mesh& mesh, const std::string& name, const std::string& path);
// The layout that `node`'s keys state, if they state one. `outer` is the case, for its mesh.
std::optional<LayoutRequest> read_layout(const Node& node, const Node& outer);

// From a tensor's `fill`, `file` or `values`.
std::optional<Fill> read_fill(const Node& tensor, const std::string& folder);
std::optional<DType> read_dtype(const Node& object);

// The keys that each kind of object may have.
extern const Words case_keys;
extern const Words step_keys;
extern const Words layout_keys;
extern const Words grad_keys;
extern const Words input_keys;
extern const Words output_keys;
extern const Words tolerance_keys;

// Of a tensor.
std::string checked_name(const std::string& name, const std::string& path);
void require_known_version(const Node& object);

}  // namespace distop
