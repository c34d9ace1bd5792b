#pragma once

#include "reference/engine/rounding.hpp"
#include "reference/engine/terms.hpp"

// How the reference hands pieces of a matrix product or a convolution to something faster than its
// loops, and checks some of the answers.
namespace distop::reference {

// Along one dimension, tap k of window o lies at o * stride + k * dilation - left. The windows are
// y's and lie on x, or the other way round if `transposed`.
struct Convolution {
  struct Slide {
    Index stride;
    Index dilation;
    Index left;
  };

  bool transposed;
  Index in;  // channels in a group
  Index out;
  std::vector<Slide> slides;
  // Which element of x stands at a position along a spatial dimension. Absent for zero padding.
  std::function<Index(int slide, Index position)> source;
};

// The triples within the boxes, summed onto the tensor in the role `result`.
struct Multiplication {
  const Term& term;
  const std::optional<Convolution>& convolution;  // if none, each axis of `term` is a plain loop
  Boxes boxes;
  int result;
  std::array<const double*, 3> factors;  // by role; all finite
  std::array<double, 3> scales;          // to multiply them by first, so that nothing overflows
};

// A spot check: one element as the multiplier gave it, and as float64 does.
struct Spot {
  Dims index;
  double got;
  double want;
  double bound;
};

struct Multiplier {
  // Gives the sums of the scaled terms, and of their squares.
  std::function<void(const Multiplication&, double* sums, double* squares)> multiply;
  Precision precision;
  std::function<void(const Spot&)> report;
};

}  // namespace distop::reference
