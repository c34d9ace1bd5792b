#include <algorithm>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.hpp"

// Kernels that are rarely run, written as the computation of one element from its whole index.
namespace distop::cuda {
namespace {

template <typename Element>
struct GeneralKernel {
  Dims shape;
  Element element;

  DISTOP_SHARED void operator()(Index thread) const { element(unravel(thread, shape)); }
};

template <typename Element>
void launch_elements(const Queue& queue, const Dims& shape, const Element& element) {
  launch(queue.stream, volume(shape), GeneralKernel<Element>{shape, element});
}

// For the convolutions that cuDNN has no fitting engine for. It is slow, and has no limit on size.
struct ConvElement {
  Pass pass;
  View x;
  View w;
  View y;
  Index groups;
  std::array<Window, 3> windows;

  // Fills in the operands' indices for one term of the result at `index`; false if there is none.
  DISTOP_SHARED bool locate(const Dims& index, const Dims& term, Dims& xi, Dims& wi,
                            Dims& yi) const {
    const Index in = w.shape[1];
    const Index out = w.shape[0] / groups;
    xi = index;
    wi = index;
    yi = index;
    if (pass == Pass::forward) {  // a term is [in, tap...]
      xi[1] = index[1] / out * in + term[0];
      wi = joined({index[1]}, term);
    } else if (pass == Pass::backward_data) {  // [out, tap...]
      yi[1] = index[1] / in * out + term[0];
      wi = joined({yi[1], index[1] % in}, term.from(1));
    } else {  // [batch, output...]
      yi = joined({term[0], index[0]}, term.from(1));
      xi[0] = term[0];
      xi[1] = index[0] / out * in + index[1];
    }
    for (int d = 2; d < index.size(); ++d) {
      const Window& window = windows[d - 2];
      const Index shift = wi[d] * window.dilation - window.before;
      if (pass == Pass::backward_data) yi[d] = floor_div(index[d] - shift, window.stride);
      xi[d] = yi[d] * window.stride + shift;
      if (xi[d] < 0 || xi[d] >= x.shape[d] || yi[d] < 0 || yi[d] >= y.shape[d]) return false;
      if (pass == Pass::backward_data && xi[d] != index[d]) return false;
    }
    return true;
  }

  DISTOP_SHARED void operator()(const Dims& index) const {
    Dims terms =
        pass == Pass::backward_weights ? joined({y.shape[0]}, y.shape.from(2)) : w.shape.from(1);
    if (pass == Pass::backward_data) terms[0] = w.shape[0] / groups;
    double sum = 0;
    Dims term = Dims::filled(terms.size(), 0);
    for (bool more = true; more; more = advance(term, terms)) {
      Dims xi;
      Dims wi;
      Dims yi;
      if (!locate(index, term, xi, wi, yi)) continue;
      sum += (pass == Pass::backward_data ? 1 : x.load(dot(xi, x.strides))) *
             (pass == Pass::backward_weights ? 1 : w.load(dot(wi, w.strides))) *
             (pass == Pass::forward ? 1 : y.load(dot(yi, y.strides)));
    }
    if (pass == Pass::forward) y.store(dot(index, y.strides), sum);
    if (pass == Pass::backward_data) x.store(dot(index, x.strides), sum);
    if (pass == Pass::backward_weights) w.store(dot(index, w.strides), sum);
  }
};

}  // namespace

void copy_integers(const Queue& queue, const View& from, const View& to) {
  launch_elements(queue, to.shape, CopyElement{.from = from, .to = to, .adds = false});
}

void count_up(const Queue& queue, const View& to, Index first, const Dims& steps) {
  launch_elements(queue, to.shape, CountElement{to, first, steps});
}

void conv(const Queue& queue, ConvCall call) {
  ConvElement element{call.pass, call.x, call.w, call.y, call.groups, {}};
  std::ranges::copy(call.windows, element.windows.begin());
  launch_elements(queue, call.result().shape, element);
}

}  // namespace distop::cuda
