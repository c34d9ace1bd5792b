#include "kernels/compute.hpp"

#include <numeric>

namespace distop {
namespace {

Window within_blocks(Window window, const View& x, const View& y, int dim) {
  window.before += x.origin[dim] - y.origin[dim] * window.stride;
  return window;
}

// A window that meets the same inputs in the same order. It may be far longer than they are, and a
// kernel spends time and memory on each tap.
Window without_idle_taps(Window window, Index inputs, Index outputs) {
  const auto taps_of = [&](Index output) {
    const Index start = output * window.stride - window.before;
    return Range{ceil_div(-start, window.dilation), ceil_div(inputs - start, window.dilation)};
  };
  const Range first = clip(taps_of(0), {0, window.kernel});
  const Range last = clip(taps_of(outputs - 1), {0, window.kernel});
  if (outputs == 0 || first.empty() || last.empty()) return window;
  // Two windows may begin so far apart that the taps in the middle serve neither.
  const Index gap = outputs == 2 ? std::max<Index>(first.start - last.stop, 0) : 0;
  window.kernel = first.stop - last.start - gap;
  window.stride -= gap * window.dilation;
  window.before -= (last.start + gap) * window.dilation;
  return window;
}

}  // namespace

Scratch::Scratch(Backend& backend, DType dtype, const Dims& shape)
    : memory(backend.memory().take(volume(shape) * size_of(dtype))),
      view(View::dense(memory.get(), dtype, shape)) {}

StandIn::StandIn(Backend& backend, const View& original, DType dtype, bool needed)
    : backend_(&backend), original_(original) {
  if (needed || dtype != original.dtype) copy_.emplace(backend, dtype, original.shape);
}

const View& StandIn::loaded() const {
  if (copy_) copy(*backend_, original_, copy_->view);
  return view();
}

void StandIn::write_back() const {
  if (copy_) copy(*backend_, copy_->view, original_);
}

std::vector<Index> ConvCall::key(bool with_strides) const {
  std::vector<Index> key{static_cast<Index>(pass), static_cast<Index>(y.dtype), groups};
  for (const View* view : {&x, &w, &y}) {
    key.insert(key.end(), view->shape.begin(), view->shape.end());
    if (with_strides) key.insert(key.end(), view->strides.begin(), view->strides.end());
  }
  for (const Window& window : windows)
    key.insert(key.end(), {window.stride, window.dilation, window.before});
  return key;
}

void with_dense_operands(Backend& backend, ConvCall call, DType dtype, Index alignment,
                         const std::function<void(const ConvCall&)>& action) {
  std::vector<StandIn> stand_ins;
  stand_ins.reserve(3);
  std::size_t result = 0;
  for (View* view : {&call.x, &call.w, &call.y}) {
    const bool fits =
        view->is_dense() && reinterpret_cast<std::uintptr_t>(view->data) % alignment == 0;
    if (view == &call.result()) result = stand_ins.size();
    const StandIn& stand_in = stand_ins.emplace_back(backend, *view, dtype, !fits);
    *view = view == &call.result() ? stand_in.view() : stand_in.loaded();
  }
  action(call);
  stand_ins[result].write_back();
}

void copy(Backend& backend, const View& from, const View& to) {
  if (to.size() > 0) backend.copy(from, to);
}

void fill(Backend& backend, const View& to, double value) {
  if (to.size() > 0) backend.fill(to, value);
}

void count_up(Backend& backend, const View& to, Index first, const Dims& steps) {
  if (to.size() > 0) backend.count_up(to, first, steps);
}

void scan(Backend& backend, const View& from, const View& start, const View& to, int dim,
          Towards towards) {
  if (to.size() == 0) return;
  const Index length = to.shape[dim];
  const Index first = towards == Towards::end ? 0 : length - 1;
  const Index sign = towards == Towards::end ? 1 : -1;
  std::array views{from.without_dim(dim, first), to.without_dim(dim, first),
                   start.without_dim(dim, 0)};
  views[2] = views[2].stretched(views[1].shape);
  coalesce(views.data(), 3);
  backend.scan({.from = views[0],
                .to = views[1],
                .start = views[2],
                .length = length,
                .from_step = sign * from.strides[dim],
                .to_step = sign * to.strides[dim]});
}

void lookup(Backend& backend, Pass pass, const LookupCall& call) {
  const bool is_forward = pass == Pass::forward;
  if (call.table.size() == 0 || call.y.size() == 0)
    return fill(backend, is_forward ? call.y : call.table, 0);
  const auto dense = [&](const View& view) {
    return StandIn(backend, view, view.dtype, !view.is_dense());
  };
  const StandIn table = dense(call.table);
  const StandIn ids = dense(call.ids);
  const StandIn y = dense(call.y);
  const Index tokens = call.ids.size();
  LookupCall flat = call;
  flat.table = is_forward ? table.loaded() : table.view();
  flat.ids = View::dense(ids.loaded().data, call.ids.dtype, {tokens});
  flat.y = View::dense((is_forward ? y.view() : y.loaded()).data, call.y.dtype,
                       {tokens, call.table.shape[1]});
  if (is_forward) {
    backend.lookup(flat);
    y.write_back();
  } else {
    backend.lookup_backward(flat);
    table.write_back();
  }
}

Stencil transposed(const Stencil& stencil, Index inputs) {
  if (stencil.is_identity()) return stencil;
  Stencil result{std::vector<Index>(inputs + 1), stencil.source, stencil.weight};
  for (const Index source : stencil.source) ++result.first[source + 1];
  std::partial_sum(result.first.begin(), result.first.end(), result.first.begin());
  std::vector<Index> next = result.first;
  for (Index row = 0; row < stencil.rows(); ++row) {
    for (Index tap = stencil.first[row]; tap < stencil.first[row + 1]; ++tap) {
      const Index slot = next[stencil.source[tap]]++;
      result.source[slot] = row;
      result.weight[slot] = stencil.weight[tap];
    }
  }
  return result;
}

void take(Backend& backend, const View& from, const View& to, const std::vector<Stencil>& stencils,
          double outside) {
  if (from.size() == 0 || to.size() == 0) return fill(backend, to, outside);
  if (std::ranges::all_of(stencils, &Stencil::is_identity)) return backend.copy(from, to);
  backend.take(from, to, stencils, outside);
}

void resample(Backend& backend, const View& from, const View& to,
              const std::vector<Stencil>& stencils) {
  if (from.size() == 0 || to.size() == 0) return fill(backend, to, 0);
  if (std::ranges::all_of(stencils, &Stencil::is_identity)) return backend.copy(from, to);
  backend.resample(from, to, stencils);
}

void max_pool(Backend& backend, Pass pass, const View& x, const View& y, const View& choice,
              const std::vector<Window>& windows) {
  PoolCall call{x, y, choice, {}};
  const int missing = 3 - static_cast<int>(windows.size());
  for (int d = missing; d < 3; ++d) {
    const int dim = 2 + d - missing;
    call.windows[d] = without_idle_taps(within_blocks(windows[d - missing], x, y, dim),
                                        x.shape[dim], y.shape[dim]);
  }
  for (int d = 0; d < missing; ++d) {
    for (View* view : {&call.x, &call.y, &call.choice}) *view = view->with_dim(2);
  }
  const bool is_empty = x.size() == 0 || y.size() == 0;
  if (pass == Pass::forward) {
    if (is_empty) return fill(backend, y, -formula::infinity);
    backend.max_pool(call);
  } else {
    if (is_empty) return fill(backend, x, 0);
    backend.max_pool_backward(call);
  }
}

void convolve(Backend& backend, ConvCall call) {
  // Libraries refuse windows that see only padding, and input that no window reaches. Both are cut
  // off, and what is cut off the result is zero.
  const View whole_result = call.result();
  const auto is_empty = [&] { return call.x.size() == 0 || call.y.size() == 0; };
  for (int d = 0; d < std::ssize(call.windows) && !is_empty(); ++d) {
    Window& window = call.windows[d];
    const int dim = d + 2;
    call.y = call.y.narrowed(dim, clip(window.outputs_of(call.x.range(dim)), call.y.range(dim)));
    call.x = call.x.narrowed(dim, clip(window.inputs_of(call.y.range(dim)), call.x.range(dim)));
    window = within_blocks(window, call.x, call.y, dim);
  }
  if (is_empty() || call.result().size() < whole_result.size()) fill(backend, whole_result, 0);
  if (!is_empty()) backend.conv(call);
}

}  // namespace distop
