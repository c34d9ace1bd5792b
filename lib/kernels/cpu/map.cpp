#include <optional>

#include "kernels/cpu/cache.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/layer_norm.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/cpu/pieces.hpp"
#include "kernels/cpu/totals.hpp"

// Calls are cut into slabs along one dimension, and neighbouring calls take each slab in turn while
// it is in the cache. For a layer norm a slab is a few rows:
//
//   slab 0: mean, variance, scale, normalize
//   slab 1: mean, variance, scale, normalize ...
//
// Threads take runs of slabs, called shares. A sum across slabs is formed share by share. The
// shapes alone decide slabs and shares, so any number of threads gives the same bits.
namespace distop::cpu {
namespace {

// Both in elements.
Index usual_slab() { return cache_bytes() / 32; }
Index largest_cached_slab() { return cache_bytes() / 8; }

constexpr Index shortest_run = 512;    // of a slab's rows, for memory to run at its full rate
constexpr Index terms_per_total = 64;  // in a share, at least
constexpr Index most_shares_of_a_sum = 64;
constexpr Index enough_shares = 8;

using Calls = std::span<const MapCall>;

bool is_read_by(Calls later, const MapCall& call) {
  return std::ranges::any_of(later,
                             [&](const MapCall& other) { return other.reads(call.views[0]); });
}

struct Slabs {
  int dim;
  Index extent;
  Index thickness;
  Index size;  // of one, in elements
  Index shares;

  Index count() const { return ceil_div(extent, thickness); }
  Range operator[](Index n) const { return {n * thickness, std::min((n + 1) * thickness, extent)}; }
  Range of_share(Index n) const { return {n * count() / shares, (n + 1) * count() / shares}; }
};

// None if a call lacks the dimension, or needs an earlier one's sum along it.
std::optional<Slabs> slabs_along(Calls calls, int dim) {
  const Index extent = calls[0].shape()[dim];
  Index elements = 0;
  Index most_shares = extent;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const MapCall& call = calls[i];
    if (call.shape()[dim] != extent) return std::nullopt;
    elements = std::max(elements, volume(call.shape()));
    if (!call.reduces(dim)) continue;
    if (is_read_by(calls.subspan(i + 1), call)) return std::nullopt;
    const Index terms = volume(call.shape()) / volume(call.result_shape());
    most_shares = std::min({most_shares, most_shares_of_a_sum, terms / terms_per_total});
  }
  const Index slice = elements / extent;
  Index thickness = std::max<Index>(usual_slab() / slice, 1);
  if (dim == calls[0].shape().size() - 1)
    thickness = ceil_div(thickness, shortest_run) * shortest_run;
  thickness = std::min(thickness, extent);
  return Slabs{.dim = dim,
               .extent = extent,
               .thickness = thickness,
               .size = thickness * slice,
               .shares = std::clamp<Index>(most_shares, 1, ceil_div(extent, thickness))};
}

// The outermost that fit the cache and give threads enough to do, or else the thinnest.
std::optional<Slabs> best_slabs(Calls calls) {
  const auto flaws = [](const Slabs& slabs) {
    return std::pair(std::max(slabs.size, largest_cached_slab()),
                     slabs.shares < std::min(slabs.count(), enough_shares));
  };
  std::optional<Slabs> best;
  for (int dim = 0; dim < calls[0].shape().size(); ++dim) {
    const std::optional<Slabs> slabs = slabs_along(calls, dim);
    if (slabs && (!best || flaws(*slabs) < flaws(*best))) best = slabs;
  }
  return best;
}

// A call, arranged for its pieces and narrowed to one slab after another.
class SlabOfCall {
 public:
  SlabOfCall(const MapCall& whole, int dim) : whole_(&whole), call_(whole), dim_(dim) {
    const std::span views(call_.views.data(), call_.count + 1);
    if (call_.shape().size() == 1) {
      for (View& view : views) view = view.with_dim(0);
      ++dim_;
    }
    // Vectors run across rows that are too short to fill one.
    const int last = call_.shape().size() - 1;
    if (call_.shape()[last] < vector_length / 2 && call_.shape()[last - 1] > call_.shape()[last]) {
      for (View& view : views) {
        std::swap(view.shape[last - 1], view.shape[last]);
        std::swap(view.strides[last - 1], view.strides[last]);
      }
      if (dim_ >= last - 1) dim_ = dim_ == last ? last - 1 : last;
    }
  }

  const MapCall& call() const { return call_; }
  const MapCall& narrowed(Range range) {
    for (int i = 0; i <= call_.count; ++i) {
      View& view = call_.views[i];
      view.data = whole_->views[i].data + range.start * view.strides[dim_] * size_of(view.dtype);
      view.shape[dim_] = range.length();
    }
    return call_;
  }

 private:
  const MapCall* whole_;
  MapCall call_;
  int dim_;
};

// By call: its totals, if it reduces across the slabs.
using ShareTotals = std::vector<std::optional<Totals>>;

Index taken_at(Index turn, Range range, bool backwards) {
  return backwards ? range.stop - 1 - turn : range.start + turn;
}

void run_share(Calls calls, const Slabs& slabs, Index share, bool backwards,
               std::vector<SlabOfCall>& parts, ShareTotals& totals) {
  const Range own = slabs.of_share(share);
  for (Index turn = 0; turn < own.length(); ++turn) {
    const Index n = taken_at(turn, own, backwards);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const MapCall& part = parts[i].narrowed(slabs[n]);
      if (calls[i].reduces(slabs.dim)) {
        totals.resize(calls.size());
        if (!totals[i]) totals[i].emplace(part);
        totals[i]->include(part);
      } else if (part.reduces()) {
        Totals complete(part);
        complete.include(part);
        std::move(complete).store(part);
      } else {
        store_values(part, outgrows_caches(calls[i].views[0].bytes()) &&
                               !is_read_by(calls.subspan(i + 1), calls[i]));
      }
    }
  }
}

void run_together(Calls calls, const Slabs& slabs) {
  std::vector<ShareTotals> totals(slabs.shares);
  // A result often follows statistics of the same data, whose end is then still in the last cache.
  // Sums among these calls take the slabs backwards too, in an order that the shapes still decide.
  const bool backwards = std::ranges::any_of(calls, [](const MapCall& call) {
    return !call.reduces() && outgrows_caches(call.views[0].bytes());
  });
  in_parallel(slabs.shares, slabs.size * slabs.count(), [&](Range shares) {
    std::vector<SlabOfCall> parts;
    parts.reserve(calls.size());
    for (const MapCall& call : calls) parts.emplace_back(call, slabs.dim);
    for (Index turn = 0; turn < shares.length(); ++turn) {
      const Index share = taken_at(turn, shares, backwards);
      run_share(calls, slabs, share, backwards, parts, totals[share]);
    }
  });
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].reduces(slabs.dim)) continue;
    Totals& all = totals[0][i].value();
    for (Index share = 1; share < slabs.shares; ++share) all.include(totals[share][i].value());
    std::move(all).store(SlabOfCall(calls[i], slabs.dim).call());
  }
}

// That is on the path of every convolution and linear layer.
bool adds_in_place(const MapCall& call) {
  const View& result = call.views[0];
  const View& first = call.views[1];
  return call.formula.kind == Formula::add && call.count == 2 && first.data == result.data &&
         first.strides == result.strides && !call.reduces();
}

}  // namespace

void map(std::span<const MapCall> calls) {
  if (calls.size() == 1 && adds_in_place(calls[0]))
    return copy(calls[0].views[2], calls[0].views[0], /*adds=*/true);
  if (run_as_layer_norm(calls)) return;
  while (!calls.empty()) {
    std::size_t count = 1;
    Slabs slabs = best_slabs(calls.first(1)).value();
    for (; count < calls.size(); ++count) {
      const std::optional<Slabs> shared = best_slabs(calls.first(count + 1));
      if (!shared || shared->size > largest_cached_slab()) break;
      slabs = *shared;
    }
    run_together(calls.first(count), slabs);
    calls = calls.subspan(count);
  }
}

}  // namespace distop::cpu
