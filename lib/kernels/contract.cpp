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

}  // namespace distop
