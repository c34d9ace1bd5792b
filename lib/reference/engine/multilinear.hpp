#pragma once

#include "reference/engine/multiplier.hpp"
#include "reference/engine/reference_op.hpp"

namespace distop::reference {

// An op that is a sum of products.
struct Multilinear {
  Form y;
  std::vector<Term> terms;    // those of the same arrays stand together, and a bias comes last
  double constant = 0;        // of an element of y that has no term
  bool selects = false;       // only the first of an element's largest terms counts
  bool side_by_side = false;  // term i is input i's, and no two meet in y
  bool weighted = false;      // whether axes that make their taps give them weights other than 1
  // How far a foreign program's weights may be off, in units of its roundoff, before it rounds
  // them to the dtype.
  double weight_error = 0;
  bool contracts = false;  // a matrix product or a convolution
  std::optional<Convolution> convolution = {};
  bool skips_padding = false;  // leaves out products with zeros that a kernel may form
  // For y and the two gradients: in how many passes a library may add to an element, each of which
  // stores it. Windows are scattered back tap by tap.
  std::array<double, 3> passes = {};
};

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, Multilinear definition);

// For an op that has only some of its terms at hand. Both must outlive the result.
std::unique_ptr<Evaluator> evaluator_of_terms(const ReferenceOp& op, const Multilinear& definition,
                                              Query query, const Resources& resources);

}  // namespace distop::reference
