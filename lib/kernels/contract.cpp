#include "kernels/compute.hpp"

namespace distop {
namespace {

// The stride that walks all of `dims` in row-major order, if there is one; 0 for no dims.
std::optional<Index> common_stride(const View& view, const Dims& dims) {
  for (int i = 1; i < dims.size(); ++i) {
    if (view.strides[dims[i - 1]] != view.strides[dims[i]] * view.shape[dims[i]]) return {};
  }
  return dims.empty() ? 0 : view.strides[dims.back()];
}

struct Axes {
  Dims batch;
  Dims rows;
  Dims columns;
};

Index extent_of(const View& view, const Dims& dims) { return volume(view.reordered(dims).shape); }

std::optional<Matrix> as_matrix(const View& view, const Axes& axes) {
  const auto batch = common_stride(view, axes.batch);
  const auto row = common_stride(view, axes.rows);
  const auto column = common_stride(view, axes.columns);
  if (!batch || !row || !column) return {};
  // BLAS wants a leading dimension that covers a whole line, even where there is only one line.
  if (*column <= 1) return Matrix{view.data, std::max(*row, extent_of(view, axes.columns)), *batch};
  if (*row > 1) return {};
  return Matrix{view.data, std::max(*column, extent_of(view, axes.rows)), *batch, true};
}

// An operand of the product: the view itself if BLAS can walk it, else a dense copy.
class Factor {
 public:
  Factor(Backend& backend, const View& view, const Axes& axes, bool may_transpose)
      : rows_(extent_of(view, axes.rows)),
        columns_(extent_of(view, axes.columns)),
        direct_(as_matrix(view, axes)),
        stand_in_(backend, view.reordered(joined(joined(axes.batch, axes.rows), axes.columns)),
                  view.dtype, !direct_ || (direct_->transposed && !may_transpose)) {}

  const StandIn& stand_in() const { return stand_in_; }
  Matrix matrix() const {
    if (direct_ && direct_->data == stand_in_.view().data) return *direct_;
    return {stand_in_.view().data, columns_, rows_ * columns_};
  }

 private:
  Index rows_;
  Index columns_;
  std::optional<Matrix> direct_;
  StandIn stand_in_;
};

// The shape of the product of two factors, or of one that is named twice, once it is summed over
// the dimensions that neither the result nor another factor has.
Dims shape_of_product(const std::vector<Dims>& factors, std::size_t first, std::size_t second,
                      const Dims& result) {
  Dims shape = result;
  for (int d = 0; d < shape.size(); ++d) {
    bool is_needed = result[d] > 1;
    for (std::size_t i = 0; i < factors.size(); ++i)
      is_needed |= i != first && i != second && factors[i][d] > 1;
    shape[d] = is_needed ? std::max(factors[first][d], factors[second][d]) : 1;
  }
  return shape;
}

// The product of two factors takes the first one's place.
struct Pairing {
  double multiplications = HUGE_VAL;
  std::size_t first = 0;
  std::size_t second = 0;
  Dims shape = {};

  // Storing an element takes as long as dozens of a matrix product's multiplications.
  double cost() const {
    double elements = 1;
    for (const Index extent : shape) elements *= static_cast<double>(extent);
    return multiplications + 64 * elements;
  }
};

Pairing cheapest_pairing(const std::vector<Dims>& factors, const Dims& result) {
  Pairing best;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (std::size_t j = i + 1; j < factors.size(); ++j) {
      Pairing pairing{1, i, j, shape_of_product(factors, i, j, result)};
      for (int d = 0; d < result.size(); ++d)
        pairing.multiplications *= static_cast<double>(std::max(factors[i][d], factors[j][d]));
      if (pairing.cost() < best.cost()) best = pairing;
    }
  }
  return best;
}

// Each factor is first summed over its own dimensions. Then the cheapest pair goes next.
struct Stages {
  std::vector<Dims> summed;
  std::vector<Pairing> pairings;

  Stages(const std::vector<Dims>& factors, const Dims& result) {
    for (std::size_t i = 0; i < factors.size(); ++i)
      summed.push_back(shape_of_product(factors, i, i, result));
    for (std::vector<Dims> left = summed; left.size() > 1;) {
      const Pairing& next = pairings.emplace_back(cheapest_pairing(left, result));
      left[next.first] = next.shape;
      left.erase(left.begin() + static_cast<Index>(next.second));
    }
  }
};

}  // namespace

void contract(Backend& backend, const View& a, const View& b, const View& result) {
  if (a.size() == 0 || b.size() == 0 || result.size() == 0) return fill(backend, result, 0);
  Dims batch;
  Dims m;
  Dims n;
  Dims k;
  for (int d = 0; d < result.shape.size(); ++d) {
    const bool in_a = a.shape[d] > 1;
    const bool in_b = b.shape[d] > 1;
    if (in_a && in_b) {
      Dims& group = result.shape[d] > 1 ? batch : k;
      group.push_back(d);
    } else if (in_a || in_b) {
      Dims& group = in_a ? m : n;
      group.push_back(d);
    }
  }
  if (const auto direct = as_matrix(result, {batch, m, n}); direct && direct->transposed) {
    return contract(backend, b, a, result);
  }
  const Factor left(backend, a, {batch, m, k}, true);
  const Factor right(backend, b, {batch, k, n}, true);
  const Factor product(backend, result, {batch, m, n}, false);
  left.stand_in().loaded();
  right.stand_in().loaded();
  backend.gemm({result.dtype, extent_of(a, batch), extent_of(a, m), extent_of(b, n),
                extent_of(a, k), left.matrix(), right.matrix(), product.matrix()});
  product.stand_in().write_back();
}

void contract(Backend& backend, std::vector<View> factors, const View& result) {
  const auto is_empty = [](const View& view) { return view.size() == 0; };
  if (is_empty(result) || std::ranges::any_of(factors, is_empty)) return fill(backend, result, 0);
  if (factors.size() == 1) return map(backend, Formula::identity, result, factors);
  std::vector<Dims> shapes(factors.size());
  std::ranges::transform(factors, shapes.begin(), &View::shape);
  const Stages stages(shapes, result.shape);
  if (factors.size() == 2 && stages.summed == shapes && stages.pairings[0].shape == result.shape)
    return contract(backend, factors[0], factors[1], result);

  // Nothing is rounded to 16 bits on the way, and TF32 would be as coarse.
  std::optional<WithoutTf32> full_precision;
  if (is_16_bit(result.dtype)) full_precision.emplace(backend);
  const DType dtype = accumulator_of(result.dtype);
  std::vector<Scratch> memory;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (stages.summed[i] == shapes[i] && dtype == factors[i].dtype) continue;
    const View summed = memory.emplace_back(backend, dtype, stages.summed[i]).view;
    map(backend, Formula::identity, summed, {factors[i]});
    factors[i] = summed;
  }
  for (const auto& [multiplications, first, second, shape] : stages.pairings) {
    const View product = memory.emplace_back(backend, dtype, shape).view;
    contract(backend, factors[first], factors[second], product);
    factors[first] = product;
    factors.erase(factors.begin() + static_cast<Index>(second));
  }
  map(backend, Formula::identity, result, factors);
}

double multiplications_of(const std::vector<Dims>& factors, const Dims& result) {
  double total = 0;
  for (const Pairing& pairing : Stages(factors, result).pairings) total += pairing.multiplications;
  return total;
}

}  // namespace distop
