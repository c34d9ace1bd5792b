#include "check/allclose.hpp"

#include "check/sensitivity.hpp"
#include "core/vectorized.hpp"

namespace distop {
namespace {

constexpr std::size_t most_samples = 512;

void thin_out(std::vector<Dims>& samples) {
  for (std::size_t i = 0; 2 * i < samples.size(); ++i) samples[i] = samples[2 * i];
  samples.resize((samples.size() + 1) / 2);
}

// Returns whether all are near, and brings the check's figures up to date. Sizes are ordered as
// their bits are, and a maximum of integers vectorises.
template <bool Bounded>
DISTOP_VECTORIZED bool all_near(Closeness closeness, const double* got, const double* want,
                                const double* bounds, Index count, Check& check) {
  const auto infinity = same_bits<Index>(HUGE_VAL);
  auto most = same_bits<Index>(check.max_abs_error);
  Index finite = 0;
  Index far = 0;
  for (Index i = 0; i < count; ++i) {
    const auto error = same_bits<Index>(std::abs(got[i] - want[i]));
    most = std::max(most, error & -Index{error < infinity});
    finite += error < infinity ? 1 : 0;
    far += closeness.is_near(got[i], want[i], Bounded ? bounds[i] : 0) ? 0 : 1;
  }
  check.max_abs_error = same_bits<double>(most);
  check.sensitivity.finite += finite;
  return far == 0;
}

// Of the elements that are near.
DISTOP_VECTORIZED double largest_share(Closeness closeness, const double* got, const double* want,
                                       const double* bounds, Index count) {
  const auto one = same_bits<Index>(1.0);
  Index most = 0;
  for (Index i = 0; i < count; ++i) {
    const double tolerance = closeness.tolerance(want[i], bounds[i]);
    const auto share = same_bits<Index>(std::abs((got[i] - want[i]) / tolerance));
    most = std::max(most, share & -Index{share <= one});
  }
  return same_bits<double>(most);
}

// By how much the tolerance is missed; a stray NaN or infinity is worst of all.
double excess(const Mismatch& mismatch) {
  const double error = std::abs(mismatch.got - mismatch.want) - mismatch.tolerance;
  return std::isnan(error) ? HUGE_VAL : error;
}

void include(Check& check, const Box& region, const Mismatch& worst) {
  Box hull;
  for (int d = 0; d < region.shape.size(); ++d) {
    const Range known = check.worst ? check.region.range(d) : region.range(d);
    hull.push_back(
        {std::min(known.start, region.start[d]), std::max(known.stop, region.range(d).stop)});
  }
  check.region = hull;
  check.passed = false;
  const double share = std::abs(worst.got - worst.want) / worst.tolerance;
  check.share = std::max(check.share, std::isnan(share) ? HUGE_VAL : share);
  if (!check.worst ||
      std::pair(excess(worst), -worst.rank) > std::pair(excess(*check.worst), -check.worst->rank)) {
    check.worst = worst;
  }
}

}  // namespace

Closeness::Closeness(DType dtype, const Tolerance& stated)
    : dtype_(dtype),
      stated_(stated.is_stated()),
      atol_(stated.atol.value_or(1e-8)),
      rtol_(stated.rtol.value_or(1e-5)) {}

bool Closeness::accepts_special(double got, double want, double bound) const {
  if (std::isnan(want)) return std::isnan(got) && bound != reference::nothing_is_right;
  // Integer sums wrap, and a constant such as a pad's value is stored as the dtype can.
  if (got == rounded_to(dtype_, want)) return true;
  if (is_integer(dtype_)) return false;
  if (std::isfinite(got) || !std::isfinite(want)) return false;
  // The right value may overflow the dtype.
  return std::isinf(got) && got * want > 0 && std::abs(want) + bound > format_of(dtype_).largest;
}

void Comparison::expect(const reference::Estimate& want) {
  // Summands hold more together than their dtype does.
  const auto summands = static_cast<double>(map_->layout().summands());
  const double largest =
      std::min(summands * format_of(closeness_.dtype()).largest, format_of(DType::float64).largest);
  check_.sensitivity.merge(sensitivity_of(want, closeness_, largest));
}

void Comparison::add_part(const Block& part, const CombinedBlock& block, const Box& tile,
                          const reference::Estimate& want) {
  for_each_shared_run(part, tile, [&](Index in_part, Index in_tile, Index count) {
    check_.elements += count;
    const double* got = &block.values.values[in_part];
    const double* wanted = &want.value.values[in_tile];
    const bool is_bounded = !want.bound.empty();
    // A stated tolerance reads no bounds, so anything may stand in for them.
    const double* bounds = is_bounded ? &want.bound[in_tile] : wanted;
    const bool are_near = is_bounded
                              ? all_near<true>(closeness_, got, wanted, bounds, count, check_)
                              : all_near<false>(closeness_, got, wanted, bounds, count, check_);
    if (is_bounded || closeness_.is_stated())
      check_.share = std::max(check_.share, largest_share(closeness_, got, wanted, bounds, count));
    if (are_near) return;
    for (Index i = 0; i < count; ++i) {
      if (closeness_.accepts(got[i], wanted[i], want.bound_at(in_tile + i))) continue;
      if (closeness_.accepts(got[i], want, in_tile + i)) {
        ++check_.sensitivity.excused;
        continue;
      }
      record({map_->layout().mesh.rank_at(block.position), index_in(tile, in_tile + i), got[i],
              wanted[i],
              std::max(closeness_.tolerance(wanted[i], want.bound_at(in_tile + i)), 0.0)});
    }
  });
}

void Comparison::record(Mismatch mismatch) {
  std::vector<Dims>& samples = check_.samples;
  if (check_.mismatches % sample_step_ == 0) samples.push_back(mismatch.index);
  ++check_.mismatches;
  if (samples.size() == most_samples) {
    thin_out(samples);
    sample_step_ *= 2;
  }
  include(check_, {mismatch.index, Dims::filled(mismatch.index.size(), 1)}, mismatch);
}

void merge_into(Check& check, const Check& other) {
  check.elements += other.elements;
  check.mismatches += other.mismatches;
  check.max_abs_error = std::max(check.max_abs_error, other.max_abs_error);
  check.share = std::max(check.share, other.share);
  check.sensitivity.merge(other.sensitivity);
  if (other.worst) include(check, other.region, *other.worst);
  check.samples.insert(check.samples.end(), other.samples.begin(), other.samples.end());
}

Check gathered(World& world, const Check& own) {
  if (world.size() == 1) return own;
  struct Found {
    Index elements;
    Index mismatches;
    double max_abs_error;
    double share;
    Sensitivity sensitivity;
    Box region;
    std::optional<Mismatch> worst;
  };
  const Found found{own.elements,    own.mismatches, own.max_abs_error, own.share,
                    own.sensitivity, own.region,     own.worst};
  Check all;
  for (const std::string& bytes : world.gather(to_bytes<Found>({found}) + to_bytes(own.samples))) {
    const Found head = from_bytes<Found>(bytes.substr(0, sizeof(Found)))[0];
    Check theirs;
    theirs.elements = head.elements;
    theirs.mismatches = head.mismatches;
    theirs.max_abs_error = head.max_abs_error;
    theirs.share = head.share;
    theirs.sensitivity = head.sensitivity;
    theirs.region = head.region;
    theirs.worst = head.worst;
    theirs.samples = from_bytes<Dims>(bytes.substr(sizeof(Found)));
    merge_into(all, theirs);
  }
  while (all.samples.size() > most_samples) thin_out(all.samples);
  return all;
}

}  // namespace distop
