#pragma once

#include <map>

#include "core/dtype.hpp"
#include "data/fill.hpp"
#include "scenario/json.hpp"
#include "scenario/signature.hpp"

// The cases that a signature stands for.
namespace distop {

struct SizeChoice {
  std::string name;
  std::vector<Index> values;  // ascending
};

struct ParamChoice {
  std::string name;
  Json values;                // the user's list, and then one that only --sizes has
  std::vector<Index> places;  // of those that may be drawn
};

// What a mesh axis does to an input whose layout is drawn, if it does not cut a dimension.
constexpr Index replicating = -1;
constexpr Index summing = -2;

struct Space {
  ShardedSignature signature;
  std::vector<SignedTensor> gradients;  // those with a layout of their own
  std::vector<SizeChoice> dims;
  std::vector<SizeChoice> axes;
  std::vector<Dims> meshes;  // the fewest ranks first
  std::vector<ParamChoice> params;
  std::vector<DType> dtypes;
  bool even = false;
  bool transposes = false;
  bool draws_layouts = false;
  bool draws_summands = false;
  std::map<int, Dims> fixed_layouts;  // by input
};

// All of a case but its sizes. It follows from the case's number alone, so a run with fixed sizes
// meets it again.
struct Variant {
  DType dtype;
  std::optional<FillKind> hard_fill;
  bool transposed;

  friend bool operator==(const Variant&, const Variant&) = default;
};

Variant variant_of(const Space& space, Index number);

// One case, in the order of the space's lists.
struct Draw {
  Index number = 0;  // it decides the variant and the data
  std::vector<Index> dims = {};
  Dims mesh = {};  // a drawn mesh of one axis has one entry
  std::vector<Index> params = {};
  std::vector<Dims> layouts = {};  // if they are drawn: by input and mesh axis
};

// With the layouts that were drawn.
ShardedSignature signature_of(const Space& space, const Draw& draw);
Mesh mesh_of(const Space& space, const Draw& draw);
// Of the dimensions and the mesh axes, by name.
Json sizes_of(const Space& space, const Draw& draw);
Json params_of(const Space& space, const Draw& draw);
// As --sizes takes them, such as "k=2" and "x.layout=S0R".
Words assignments_of(const Space& space, const Draw& draw);
std::string value_text(const Json& value);

// A dimension that more than one rank shares.
struct SharedDim {
  std::string name;
  Words axes;
  Index parts;
  bool divides;
  Index narrowest;  // of its blocks

  friend bool operator==(const SharedDim&, const SharedDim&) = default;
};

// None if the dimension is not shared on that mesh.
std::optional<SharedDim> shared_dim(const SignedDim& dim, Index length, const Mesh& mesh);
// Those dimensions of all tensors that have axes.
std::vector<SignedDim> cut_dims(const Space& space, const Draw& draw);
// Each once. A size that only the reference tells is left out.
std::vector<SharedDim> shared_dims(const Space& space, const Draw& draw);

// Apart from what the user's `assume` says.
bool is_valid(const Space& space, const Draw& draw);

}  // namespace distop
