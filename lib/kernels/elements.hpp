#pragma once

#include "kernels/calls.hpp"

// Kernels as the computation of one element of the result. Each backend supplies the loop.
namespace distop {

struct CopyElement {
  View from;
  View to;
  bool adds;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const Index source = dot(index, from.strides);
    const Index target = dot(index, to.strides);
    if (adds || from.dtype != to.dtype) {
      to.store(target, from.load(source) + (adds ? to.load(target) : -0.0));
      return;
    }
    with_type(to.dtype, [&](auto zero) {
      to.as<decltype(zero)>()[target] = from.as<decltype(zero)>()[source];
    });
  }
};

struct CountElement {
  View to;
  Index first;
  Dims steps;

  DISTOP_SHARED void operator()(const Dims& index) const {
    to.store(dot(index, to.strides), static_cast<double>(first + dot(index, steps)));
  }
};

// A Stencil in the backend's memory; null for the identity.
struct Taps {
  const Index* first = nullptr;
  const Index* source = nullptr;
  const double* weight = nullptr;
};

using TapsByDim = std::array<Taps, Dims::capacity>;

// Where an element of a take() comes from, along the first `dims` dimensions; or -1.
DISTOP_SHARED inline Index taken_offset(const TapsByDim& taps, const Dims& strides,
                                        const Dims& index, int dims) {
  Index offset = 0;
  for (int d = 0; d < dims; ++d) {
    const Index* first = taps[d].first;
    if (first != nullptr && first[index[d]] == first[index[d] + 1]) return -1;
    offset += strides[d] * (first == nullptr ? index[d] : taps[d].source[first[index[d]]]);
  }
  return offset;
}

struct TakeElement {
  View from;
  View to;
  TapsByDim taps;
  double outside;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const Index source = taken_offset(taps, from.strides, index, index.size());
    to.store(dot(index, to.strides), source < 0 ? outside : from.load(source));
  }
};

struct ResampleElement {
  View from;
  View to;
  TapsByDim taps;

  DISTOP_SHARED void operator()(const Dims& index) const {
    Dims counts = index;
    for (int d = 0; d < index.size(); ++d) {
      const Index* first = taps[d].first;
      counts[d] = first == nullptr ? 1 : first[index[d] + 1] - first[index[d]];
    }
    double sum = 0;
    Dims choice = Dims::filled(index.size(), 0);
    for (bool more = volume(counts) > 0; more; more = advance(choice, counts)) {
      double weight = 1;
      Index offset = 0;
      for (int d = 0; d < index.size(); ++d) {
        Index source = index[d];
        if (taps[d].first != nullptr) {
          const Index tap = taps[d].first[index[d]] + choice[d];
          weight *= taps[d].weight[tap];
          source = taps[d].source[tap];
        }
        offset += source * from.strides[d];
      }
      sum += weight * from.load(offset);
    }
    to.store(dot(index, to.strides), sum);
  }
};

// PyTorch's rule: the first of equal elements wins, and a NaN beats everything before it.
template <typename T>
DISTOP_SHARED bool replaces_maximum(T candidate, T best, std::int32_t choice) {
  // Bitwise, so that a loop over a row has no branch.
  return (int{candidate > best} | int{std::isnan(candidate)} | int{choice < 0}) != 0;
}

struct MaxPoolElement {
  PoolCall call;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const auto& windows = call.windows;
    const Dims kernel{windows[0].kernel, windows[1].kernel, windows[2].kernel};
    double best = -formula::infinity;
    std::int32_t choice = -1;
    Dims tap{0, 0, 0};
    for (std::int32_t place = 0; place < volume(kernel); ++place, advance(tap, kernel)) {
      Dims at = index;
      bool inside = true;
      for (int d = 0; d < 3; ++d) {
        at[d + 2] =
            index[d + 2] * windows[d].stride - windows[d].before + tap[d] * windows[d].dilation;
        inside = inside && at[d + 2] >= 0 && at[d + 2] < call.x.shape[d + 2];
      }
      if (!inside) continue;
      const double candidate = call.x.load(dot(at, call.x.strides));
      if (replaces_maximum(candidate, best, choice)) {
        best = candidate;
        choice = place;
      }
    }
    call.y.store(dot(index, call.y.strides), best);
    call.choice.as<std::int32_t>()[dot(index, call.choice.strides)] = choice;
  }
};

// Each element of dx collects from the windows that chose it, so no two threads add to one place.
struct MaxPoolGradElement {
  PoolCall call;

  DISTOP_SHARED void operator()(const Dims& index) const {
    Box outputs;
    for (int d = 0; d < 3; ++d) {
      const Range meeting = call.windows[d].outputs_of({index[d + 2], index[d + 2] + 1});
      outputs.push_back(clip(meeting, {0, call.y.shape[d + 2]}));
    }
    double sum = 0;
    Dims step{0, 0, 0};
    for (bool more = volume(outputs.shape) > 0; more; more = advance(step, outputs.shape)) {
      Dims at = index;
      Index place = 0;
      bool on_a_tap = true;
      for (int d = 0; d < 3; ++d) {
        const Window& window = call.windows[d];
        at[d + 2] = outputs.start[d] + step[d];
        const Index distance = index[d + 2] + window.before - at[d + 2] * window.stride;
        on_a_tap = on_a_tap && distance % window.dilation == 0;
        place = place * window.kernel + distance / window.dilation;
      }
      if (on_a_tap && call.choice.as<std::int32_t>()[dot(at, call.choice.strides)] == place) {
        sum += call.y.load(dot(at, call.y.strides));
      }
    }
    call.x.store(dot(index, call.x.strides), sum);
  }
};

}  // namespace distop
