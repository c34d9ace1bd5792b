#include "reference/ops/families.hpp"

namespace distop::reference {
namespace {

constexpr int sequence_dim = 2;
constexpr int width_dim = 3;

struct Turn {
  Number cosine;
  Number sine;
};

// Another program forms the angle in its arithmetic, and distop in float64. To store it in 16 bits
// is a fault: bfloat16 cannot tell position 256 from 257.
Turn turn_by(double position, double frequency) {
  const Precision& precision = Computing::precision();
  const double unit = precision.foreign ? precision.accumulator : format_of(DType::float64).unit;
  Number angle(position * frequency);
  if (precision.accumulator > 0) {
    const double roundings = 2 + std::abs(std::log(frequency)) / 2;
    angle.rounding.error = roundings * std::abs(angle.value) * unit / precision.accumulator;
  }
  const double cosine = std::cos(angle.value);
  const double sine = std::sin(angle.value);
  const double doubt = error_of(angle);
  return {elementary(angle, {cosine, std::abs(sine) + doubt}),
          elementary(angle, {sine, std::abs(cosine) + doubt})};
}

struct Rope {
  Index width;
  double base;
  bool interleaved;
  bool has_positions;

  // `rows` has the tile's rows whole. With a sign of -1 they turn back.
  Numbers turned(const Box& tile, const Numbers& rows, double sign, const Source& source) const {
    const Range sequence = tile.range(sequence_dim);
    Array positions = Array::zeros({sequence.length()});
    for (Index s = 0; s < sequence.length(); ++s)
      positions.values[s] = static_cast<double>(sequence.start + s);
    if (has_positions) positions = source.values(1, {{sequence.start}, {sequence.length()}});
    std::vector<Turn> turns;
    for (const double position : positions.values) {
      for (Index j = 0; j < width / 2; ++j)
        turns.push_back(turn_by(
            position, std::pow(base, -2 * static_cast<double>(j) / static_cast<double>(width))));
    }
    Numbers y;
    y.reserve(volume(tile.shape));
    for (Index row = 0; row < volume(tile.shape.slice(0, width_dim)); ++row) {
      for (Index i = tile.start[width_dim]; i < tile.range(width_dim).stop; ++i) {
        const Index j = interleaved ? i / 2 : i % (width / 2);
        const Index first = interleaved ? 2 * j : j;
        const Index second = interleaved ? 2 * j + 1 : j + width / 2;
        const auto& [cosine, sine] = turns[row % sequence.length() * (width / 2) + j];
        const Number straight = rows[row * width + i] * cosine;
        const Number across = rows[row * width + (i == first ? second : first)] * sine;
        y.push_back((i == first) == (sign > 0) ? straight - across : straight + across);
      }
    }
    return y;
  }
};

Plain rope(const Problem& problem, bool swaps_pairing) {
  const Dims& x = problem.inputs[0];
  const Rope op{.width = x[width_dim],
                .base = problem.params["base"].real(),
                .interleaved = problem.params["interleaved"].flag() != swaps_pairing,
                .has_positions = problem.inputs.size() == 2};
  const auto forward = [op](const Box& tile, const Source& source) {
    return op.turned(tile, source.numbers(0, with_range(tile, width_dim, {0, op.width})), 1,
                     source);
  };
  const auto backward = [op](int, const Box& tile, const Source& source) {
    return op.turned(tile, source.dy_numbers(with_range(tile, width_dim, {0, op.width})), -1,
                     source);
  };
  return {.y = x,
          .forward = forward,
          .backward = backward,
          .cofactors = {{0, op.has_positions ? std::vector{1} : std::vector<int>()}},
          .within = {width_dim}};
}

}  // namespace

Family rope_ops() {
  const auto with = [](bool swaps_pairing) {
    return define("rope", [=](const Problem& problem) { return rope(problem, swaps_pairing); });
  };
  return {with(false).mistaken_for(
      with(true),
      "It is what the other pairing gives. With \"interleaved\", 2j pairs with 2j + 1, and "
      "without it j pairs with j + width / 2.")};
}

}  // namespace distop::reference
