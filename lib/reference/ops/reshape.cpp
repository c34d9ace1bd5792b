#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

using ReadBox = std::function<Numbers(const Box& box)>;

// The largest box that starts at a row-major offset and holds at most `most` consecutive elements.
Box box_from(Index offset, Index most, const Dims& shape) {
  Box box{unravel(offset, shape), Dims::filled(shape.size(), 1)};
  for (int d = shape.size() - 1; d >= 0; --d) {
    box.shape[d] = std::min(shape[d] - box.start[d], most / volume(box.shape));
    if (box.shape[d] < shape[d]) break;
  }
  return box;
}

// A tile of `to`, whose element at row-major offset i is that of `from` at i - shift, modulo their
// size.
Numbers in_flat_order(const Box& tile, const Dims& to, const Dims& from, Index shift,
                      const ReadBox& read) {
  const Index size = volume(to);
  Numbers numbers;
  numbers.reserve(volume(tile.shape));
  for_each_shared_run(tile, whole_box(to), [&](Index, Index offset, Index count) {
    for (Index done = 0; done < count;) {
      const Index source = ((offset + done - shift) % size + size) % size;
      const Numbers part = read(box_from(source, count - done, from));
      numbers.insert(numbers.end(), part.begin(), part.end());
      done += std::ssize(part);
    }
  });
  return numbers;
}

Plain in_flat_order(const Dims& x, const Dims& y, Index shift) {
  const auto forward = [=](const Box& tile, const Source& source) {
    return in_flat_order(tile, y, x, shift, [&](const Box& box) { return source.numbers(0, box); });
  };
  const auto backward = [=](int, const Box& tile, const Source& source) {
    return in_flat_order(tile, x, y, -shift,
                         [&](const Box& box) { return source.dy_numbers(box); });
  };
  return {.y = y, .forward = forward, .backward = backward, .cofactors = {{0, {}}}};
}

Plain reshape(const Problem& problem) {
  const Param& shape = problem.params["shape"];
  Dims y;
  for (int d = 0; d < shape.count(); ++d) y.push_back(shape.integer(d));
  const Index others = -volume(y);
  for (int d = 0; d < y.size(); ++d) {
    if (y[d] == -1) y[d] = volume(problem.inputs[0]) / others;
  }
  return in_flat_order(problem.inputs[0], y, 0);
}

// With a sign of -1 it rolls the other way.
std::unique_ptr<ReferenceOp> roll(const Problem& problem, Index sign) {
  const Params& params = problem.params;
  const Dims& x = problem.inputs[0];
  if (!params.has("axis"))
    return make_reference(problem, in_flat_order(x, x, sign * params["shift"].integer()));
  Term term;
  for (int d = 0; d < x.size(); ++d) {
    Index shift = 0;
    for (int i = 0; i < params["axis"].count(); ++i) {
      if (from_front(params["axis"].integer(i), x.size()) == d)
        shift += sign * params["shift"].integer(i);
    }
    shift = x[d] == 0 ? 0 : (shift % x[d] + x[d]) % x[d];
    Axis axis = along(x[d] - shift, {d, d, none}, {shift, 0, 0});
    if (shift > 0) axis.runs.push_back({{0, x[d] - shift, 0}, {1, 1, 1}, shift});
    term.axes.push_back(axis);
  }
  return make_reference(problem, Multilinear{.y = {{x}}, .terms = {term}});
}

}  // namespace

Family reshape_ops() {
  const auto rolling = [](Index sign) {
    return Definition{"roll", [sign](const Problem& problem) { return roll(problem, sign); }};
  };
  return {define("reshape", reshape),
          rolling(1).mistaken_for(rolling(-1), "It is what a roll the other way gives.")};
}

}  // namespace distop::reference
