#pragma once

#include <array>
#include <vector>

#include "reference/reference.hpp"

// Most ops are sums of products: y[i] += weight * a[j] * b[k]. Listing the triples (i, j, k) once
// gives the op, both gradients, the derivative, the error bounds and any single element of them.
namespace distop::reference {

// Row-major offsets into y, a and b.
using Offsets = std::array<Index, 3>;

// `count` triples: at, at + step, ...
struct Run {
  Offsets at{};
  Offsets step{};
  Index count = 1;
  double weight = 1;
};

// The triples of a term are all sums of one triple from each of its axes.
using Axis = std::vector<Run>;

inline Axis along(Index count, Offsets step) { return {{{}, step, count}}; }
// Lengthens the last run where the triple continues it.
void append(Axis& axis, const Offsets& at, double weight = 1);

struct Term {
  int a = 0;   // which inputs
  int b = -1;  // none in a term with one factor
  std::vector<Axis> axes;
};

struct Spot {
  Index index;
  double value;
  double bound;
};

class Multilinear final : public Model {
 public:
  struct Definition {
    Dims shape;  // of y
    std::vector<Term> terms;
    double constant = 0;  // of an element of y that has no term
    bool linear = true;   // false if the terms were chosen by the inputs' values
    // How far a foreign program's weights may be off, in units of its roundoff, before it
    // rounds them to the dtype.
    double weight_doubt = 0;
    bool skips_padding = false;  // leaves out products with zeros that a kernel may form
  };

  Multilinear(Definition definition, const Arrays& inputs);

  std::vector<Estimate> forward(const Arrays& inputs,
                                const std::vector<Precision>& precisions) const override;
  std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const override;
  std::vector<Estimate> derivative(const Arrays& inputs, const Arrays& directions) const override;
  std::optional<std::vector<int>> cofactors(int input) const override;
  std::optional<Array> offset() const override;

  const Definition& definition() const { return definition_; }

  // What a faster reference needs, to bound and to spot-check its results. `result` is an input,
  // for its gradient, or -1 for y.
  double products() const;
  double most_terms(int result) const;
  Texture texture(int result, const Arrays& inputs, const Array* dy) const;
  std::vector<Spot> spots(int result, const Arrays& inputs, const Array* dy,
                          const Precision& precision, int count) const;

 private:
  struct Product;
  std::vector<Product> products_of(int result, const Arrays& inputs, const Array* dy) const;
  Estimate evaluate(const Dims& shape, const std::vector<Product>& products,
                    const Precision& precision, double constant) const;

  Definition definition_;
  std::vector<Dims> input_shapes_;
};

}  // namespace distop::reference
