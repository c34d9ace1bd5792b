#include "data/generator.hpp"

#include <numbers>

#include "core/text.hpp"
#include "core/vectorized.hpp"

namespace distop {
namespace {

// Philox4x32-7 (Salmon et al., 2011). It is written out because conda-forge has no Random123.
std::array<std::uint32_t, 4> random_words(std::uint64_t key, std::uint64_t counter,
                                          std::uint64_t stream) {
  // The state is kept in 64 bits, whose upper halves mean nothing, so that vectors need no
  // shuffles.
  constexpr std::uint64_t low = 0xffffffff;
  std::array words{counter, counter >> 32, stream, stream >> 32};
#pragma GCC unroll 7
  for (std::uint64_t round = 0; round < 7; ++round) {
    const std::uint64_t first = 0xd2511f53 * (words[0] & low);
    const std::uint64_t second = 0xcd9e8d57 * (words[2] & low);
    words = {(second >> 32) ^ words[1] ^ (key + round * 0x9e3779b9), second,
             (first >> 32) ^ words[3] ^ ((key >> 32) + round * 0xbb67ae85), first};
  }
  const auto word = [&](int i) { return static_cast<std::uint32_t>(words[i]); };
  return {word(0), word(1), word(2), word(3)};
}

double unit_interval(std::uint32_t word) { return (word + 0.5) * 0x1p-32; }

// The normal distribution's quantiles, to interpolate between: ten times as fast as a logarithm
// and a sine. They are rounded to float32 so that every machine gets the same numbers from them.
constexpr int quantile_bits = 10;
const std::vector<float>& quantiles() {
  static const std::vector<float> table = [] {
    constexpr int count = 1 << quantile_bits;
    std::vector<float> values(count + 1);
    double x = 0;
    for (int i = count / 2 + 1; i <= count; ++i) {
      const double tail = std::max<double>(count - i, 0.1) / count;
      for (int newton = 0; newton < 12; ++newton) {
        const double density =
            std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        x += (std::erfc(x / std::numbers::sqrt2) / 2 - tail) / density;
      }
      values[i] = static_cast<float>(x);
      values[count - i] = -values[i];
    }
    return values;
  }();
  return table;
}

constexpr Index batch_words = 256;

// Each counter gives four elements their words. The counters are independent, so this vectorises.
DISTOP_VECTORIZED [[gnu::flatten]] void fill_words(std::uint64_t key, Index first_counter,
                                                   Index counters, std::uint32_t* words) {
  for (Index i = 0; i < counters; ++i) {
    const auto four = random_words(key, first_counter + i, 0);
    for (int j = 0; j < 4; ++j) words[4 * i + j] = four[j];
  }
}

// A word's top bits pick two neighbouring quantiles, and the rest a place between them.
DISTOP_VECTORIZED void to_normal(const std::uint32_t* words, Index count, double* values) {
  constexpr int rest = 32 - quantile_bits;
  const float* table = quantiles().data();
  std::array<float, 2 * batch_words> pairs;
  for (Index i = 0; i < count; ++i)
    std::memcpy(&pairs[2 * i], table + (words[i] >> rest), 2 * sizeof(float));
  for (Index i = 0; i < count; ++i) {
    const double below = pairs[2 * i];
    const auto place = static_cast<int>(words[i] & ((1U << rest) - 1));
    values[i] = below + (pairs[2 * i + 1] - below) * (place + 0.5) / (1U << rest);
  }
}

// From -Most to Most.
template <int Most>
DISTOP_VECTORIZED void to_integers(const std::uint32_t* words, Index count, double* values) {
  for (Index i = 0; i < count; ++i) values[i] = static_cast<int>(words[i] % (2 * Most + 1)) - Most;
}

template <typename Transform>
void draw(std::uint64_t key, Index first, Index count, double* values, Transform transform) {
  std::array<std::uint32_t, batch_words> words;
  for (Index done = 0; done < count;) {
    const Index skipped = (first + done) % 4;
    const Index length = std::min(count - done, batch_words - skipped);
    fill_words(key, (first + done) / 4, ceil_div(skipped + length, 4), words.data());
    transform(&words[skipped], length, values + done);
    done += length;
  }
}

// The sizes are spread evenly over the powers of two from 1e-3 to 150, and evenly within each. That
// takes no library function, so every machine gets the same numbers.
void to_wide(const std::uint32_t* words, Index count, double* values) {
  constexpr double least = -9.96;  // 2^-10 * 1.04
  constexpr double most = 7.17;    // 2^7 * 1.17
  for (Index i = 0; i < count; ++i) {
    const double place = least + (most - least) * unit_interval(words[i]);
    const double power = std::floor(place);
    const double size = std::ldexp(1 + place - power, static_cast<int>(power));
    values[i] = words[i] % 2 == 0 ? size : -size;
  }
}

// The sum over the dimensions of how far along each an element lies, from 0 to below 1.
double progress_of(Index offset, const Dims& shape) {
  double progress = 0;
  for (int d = shape.size() - 1; d >= 0; --d) {
    progress += static_cast<double>(offset % shape[d]) / static_cast<double>(shape[d]);
    offset /= shape[d];
  }
  return progress;
}

// What stays is a diagonal band that wraps round:
//
//   x x . . . . . .
//   . . . . . . x x
//   . . . . x x . .
//   . . x x . . . .
//
// Along any dimension the progress makes one full turn, so each line meets the band if that is a
// step wide. However a row is cut, some row has a part that lies outside it.
void mask(const Dims& shape, Index first, Index count, double* values) {
  if (shape.empty() || shape.back() == 1) return;
  double width = 0.25;
  for (const Index extent : shape) {
    if (extent > 1) width = std::max(width, 1 / static_cast<double>(extent));
  }
  // No element lies on the band's edges once they are moved by this much.
  constexpr double nudge = 0x1p-40;
  for (Index i = 0; i < count; ++i) {
    const double turns = progress_of(first + i, shape) + nudge;
    if (turns - std::floor(turns) >= width) values[i] = -HUGE_VAL;
  }
}

// The nth of `parts` uneven shares of a whole number.
double share(double whole, Index parts, Index n, std::uint64_t key, Index index) {
  const auto border = [&](Index i) {
    if (i == 0) return 0.0;
    if (i == parts) return whole;
    const double jitter = 0.8 * (unit_interval(random_words(key, index, 1 + i)[0]) - 0.5);
    return std::floor(whole * ((static_cast<double>(i) + jitter) / static_cast<double>(parts)));
  };
  return border(n + 1) - border(n);
}

}  // namespace

FillGenerator::FillGenerator(const Fill& fill, DType dtype, std::uint64_t seed,
                             const std::string& name)
    : kind_(fill.kind),
      number_(fill.number),
      shape_(fill.shape),
      domain_(fill.domain),
      dtype_(dtype),
      key_(stable_hash(std::to_string(seed) + ':' + name)) {}

void FillGenerator::make(Index first, Index count, double* values) const {
  const auto uniform = [&](double low, double width) {
    draw(key_, first, count, values, [=](const std::uint32_t* words, Index length, double* made) {
      for (Index i = 0; i < length; ++i) made[i] = low + width * unit_interval(words[i]);
    });
  };
  const auto from_normal = [&](auto change) {
    draw(key_, first, count, values, to_normal);
    for (Index i = 0; i < count; ++i) values[i] = change(values[i], first + i);
  };
  switch (kind_) {
    case FillKind::normal: draw(key_, first, count, values, to_normal); break;
    case FillKind::wide: draw(key_, first, count, values, to_wide); break;
    case FillKind::offset: from_normal([](double x, Index) { return 30 + x; }); break;
    case FillKind::small: from_normal([](double x, Index) { return x / 1000; }); break;
    case FillKind::negative: from_normal([](double x, Index) { return -0.5 - std::abs(x); }); break;
    case FillKind::drift:
      from_normal([&](double x, Index i) { return x + 4 * progress_of(i, shape_); });
      break;
    case FillKind::masked:
      draw(key_, first, count, values, to_normal);
      mask(shape_, first, count, values);
      break;
    case FillKind::uniform: uniform(0, 1); break;
    case FillKind::probability: uniform(0.0625, 0.875); break;
    case FillKind::positive: uniform(0.5, 1); break;
    case FillKind::integer: draw(key_, first, count, values, to_integers<4>); break;
    case FillKind::wide_integer: draw(key_, first, count, values, to_integers<1000>); break;
    case FillKind::index:
      for (Index i = 0; i < count; ++i) values[i] = static_cast<double>(first + i);
      break;
    case FillKind::indices:
      for (Index i = 0; i < count; ++i) values[i] = index_at(first + i);
      break;
    case FillKind::bits: from_normal([](double x, Index) { return x > 0 ? 1.0 : 0.0; }); break;
    case FillKind::number: std::fill_n(values, count, number_); break;
    case FillKind::exact_zeros: std::fill_n(values, count, 0); break;
    case FillKind::rank:
    case FillKind::file:
    case FillKind::values: DISTOP_UNREACHABLE();
  }
  round_to(dtype_, values, count);
}

// However large the range is, every third element repeats an earlier one. Ever more are ignored
// towards the far end of each dimension, so no cut gives its ranks equal shares of them.
double FillGenerator::index_at(Index offset) const {
  const auto wide = [](const std::array<std::uint32_t, 4>& words) {
    return std::uint64_t{words[0]} << 32 | words[1];
  };
  auto words = random_words(key_, offset, 0);
  if (domain_.ignored && offset > 0) {
    const double share = 0.6 * progress_of(offset, shape_) / shape_.size();
    if (offset + 1 == volume(shape_) || unit_interval(words[2]) < share)
      return static_cast<double>(*domain_.ignored);
  }
  if (offset % 3 == 2) words = random_words(key_, wide(words) % (offset / 3 + 1) * 3, 0);
  return static_cast<double>(wide(words) % static_cast<std::uint64_t>(domain_.limit));
}

// Random fills are bounded, a mask hides the end of the first row, and the others are largest at
// their end.
bool FillGenerator::is_finite(Index count) const {
  if (kind_ == FillKind::masked && !shape_.empty()) count = std::min(count, shape_.back());
  double last = 0;
  if (count > 0) make(count - 1, 1, &last);
  return std::isfinite(last);
}

// Half of the summands share total + excess, and the others -excess. All are multiples of the
// total's last digit and stay below its next power of two, which is why no sum of them rounds.
double FillGenerator::summand_of(double total, Index summands, Index summand, Index index) const {
  const auto words = random_words(key_, index, 1);
  const Index turn = (summand + words[0]) % summands;
  if (!std::isfinite(total)) return turn == 0 ? total : 0;
  const FloatFormat format = format_of(dtype_);
  double digit = 1;
  double room = std::min(4 * static_cast<double>(summands + 1),
                         is_integer(dtype_) ? HUGE_VAL : 0.25 / format.unit);
  const bool whole = kind_ == FillKind::integer || kind_ == FillKind::wide_integer || total == 0;
  const bool counts_in_ones =
      is_integer(dtype_) || (whole && (std::abs(total) + room) * format.unit < 1);
  if (!counts_in_ones) {
    const double power = std::ldexp(1.0, std::ilogb(total));
    digit = std::max(2 * format.unit * power, format.smallest);
    room = (std::min(2 * power, format.largest) - std::abs(total)) / digit;
  }
  const double excess = std::ceil(room * (0.25 + 0.75 * unit_interval(words[1])));
  const Index leading = (summands + 1) / 2;
  const double digits = turn < leading
                            ? share(std::abs(total) / digit + excess, leading, turn, key_, index)
                            : -share(excess, summands - leading, turn - leading, ~key_, index);
  return (total < 0 ? -digits : digits) * digit;
}

void FillGenerator::split(const Layout& layout, Index summand, Index first, Index count,
                          double* values) const {
  const Index summands = layout.summands();
  if (summands == 1) return;
  if (kind_ == FillKind::exact_zeros) {
    std::fill_n(values, count, summand == 0 ? 0 : neutral_of(layout.reduce));
    return;
  }
  const auto n = static_cast<double>(summands);
  for (Index i = 0; i < count; ++i) {
    double& value = values[i];
    // Where summands that are n times as large would overflow, each is the average itself.
    if (layout.reduce == Reduce::avg &&
        2 * n * (std::abs(value) + 2 * n) > format_of(dtype_).largest)
      continue;
    if (adds(layout.reduce)) {
      value =
          summand_of(value, summands, summand, first + i) * (layout.reduce == Reduce::avg ? n : 1);
    } else if (layout.reduce == Reduce::logsumexp) {
      constexpr double whole = 1 << 30;
      value += std::log(share(whole, summands, summand, key_, first + i) / whole);
    } else if (random_words(key_, first + i, 1)[0] % summands != summand) {
      const double gap =
          std::ceil(3 * unit_interval(random_words(key_, first + i, 2 + summand)[0]));
      value += layout.reduce == Reduce::max ? -gap : gap;
    }
  }
  round_to(dtype_, values, count);
}

}  // namespace distop
