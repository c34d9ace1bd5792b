#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/box.hpp"

// Most ops are sums of products: y[i] += weight * a[j] * b[k]. Listing the triples (i, j, k) once
// gives the op, both gradients, the derivative, the error bounds, and what any tile of them reads.
namespace distop::reference {

// One number each for y, a and b, which are a term's three roles.
using Triple = std::array<Index, 3>;
using Boxes = std::array<Box, 3>;

// `count` triples: at, at + step, ...
struct Run {
  Triple at{};
  Triple step{};
  Index count = 1;
  double weight = 1;
};

using Runs = std::vector<Run>;

// Lengthens the last run where the triple continues it.
void append(Runs& runs, const Triple& at, double weight = 1);

constexpr Index none = -1;

// Triples of indices along one dimension of each tensor that has it.
struct Axis {
  Triple dims;
  Runs runs;
  // In place of a list that would be as long as y: appends the triples of one index of y, of which
  // there is at least one. They reach a in ascending order.
  std::function<void(Index output, Runs& runs)> taps = nullptr;
};

// `count` steps of one along each of `dims`.
Axis along(Index count, const Triple& dims, const Triple& first = {});

// Its triples are all combinations of one from each axis. A dimension that no axis has is 1 long.
struct Term {
  int a = 0;   // which inputs
  int b = -1;  // none in a term with one factor
  std::vector<Axis> axes;
  Triple arrays{};    // of rank-wise tensors
  double weight = 1;  // of all its triples
};

// Terms of the same arrays. Several are a convolution's groups: they share no element, and differ
// only in where their single runs start, which ascends.
using Terms = std::span<const Term>;

// Leaves out the groups that lie wholly before or after the boxes.
Terms meeting(Terms terms, const Boxes& boxes);

// The smallest boxes that hold all triples which `boxes` hold; none if there are no such triples.
std::optional<Boxes> tightened(Terms terms, const Boxes& boxes);

// Shares the triples within `boxes` among tight pieces, by cutting the boxes of the roles in `cut`
// until those of the roles in `counted` hold at most `most` elements together.
void for_each_piece(Terms terms, const Boxes& boxes, const Dims& cut, const Dims& counted,
                    Index most, const std::function<void(const Boxes&)>& visit);

// How many triples lie within the boxes, and at most how many share one element of `role`.
double count_triples(Terms terms, const Boxes& boxes);
double most_per_element(Terms terms, const Boxes& boxes, int role);

// Visits the triples within `boxes` as runs of row-major offsets in `frames`, which contain them.
// The triples of one element of y come in the order of the axes' lists.
void for_each_run(const Term& term, const Boxes& boxes, const Boxes& frames,
                  const std::function<void(const Run&)>& visit);

}  // namespace distop::reference
