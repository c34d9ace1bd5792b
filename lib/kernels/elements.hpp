#pragma once

#include "kernels/calls.hpp"

// What both backends compile besides the formulas.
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

// PyTorch's rule: the first of equal elements wins, and a NaN beats everything before it.
template <typename T>
DISTOP_SHARED bool replaces_maximum(T candidate, T best, std::int32_t choice) {
  // Bitwise, so that a loop over a row has no branch.
  return (int{candidate > best} | int{std::isnan(candidate)} | int{choice < 0}) != 0;
}

}  // namespace distop
